"""What a form keeps: examples, drafts, links and running jobs."""

import json

import pytest
from playwright.sync_api import expect
from scipy.stats import beta

from genbound.operations.catalogue import describe, find_experiment, names
from tests.page.steps import (
    assert_limit_shown,
    choose,
    claim,
    enter,
    enter_key,
    field,
    paste,
    press,
    request_in,
    request_of,
    upload,
    verdict,
    with_a_key,
)

pytestmark = pytest.mark.slow


@with_a_key
def test_a_link_asks_for_the_key_and_then_shows_what_was_sent(page):
    choose(page, "certify", "Held-out losses")
    upload(page, "losses", "loss\n" + "0\n" * 50)
    press(page, "Run")
    assert_limit_shown(page, beta.ppf(0.95, 1, 50))
    job = page.url
    choose(page, "pac-bayes")
    enter(page, kl="20000")
    with page.context.new_page() as other:
        other.goto(page.url)
        expect(other.get_by_label("API key")).to_be_focused()
        other.keyboard.type("wrong\n")
        expect(other.get_by_role("alert")).to_contain_text("not known")
        enter_key(other)
        expect(field(other, "kl")).to_have_value("20000")
        other.goto(job)
        assert_limit_shown(other, beta.ppf(0.95, 1, 50))


@with_a_key
def test_every_example_comes_back_out_of_its_form(page):
    # Clicked from within the page, and not drawn: otherwise these few hundred steps take long.
    copy_example = """async ([address, title, form]) => {
      const find = (selector, text) => new Promise(function look(found) {
        const node = [...document.querySelectorAll(selector)]
          .find((each) => !each.closest("[hidden]") && (!text || each.textContent === text));
        return node ? found(node) : setTimeout(look, 5, found);
      });
      document.body.style.display = "none";
      if (address) location.hash = address;
      await find("h1", title);
      if (form) (await find(".forms label", form)).click();
      await find(".banner[hidden] + *");
      (await find("button", "Load an example")).click();
      await find(".banner");
      (await find("button", "Copy as curl")).click();
      const { textContent } = await find("#curl, .problem, .mistake:not(:empty)");
      document.body.style.display = "";
      return textContent;
    }"""
    for family in ("bounds", "experiments"):
        for entry in (describe(family, name) for name in names(family)):
            for index, form in enumerate(entry.forms or [None]):
                address = None if index else f"{family}/{entry.name}"
                command = page.evaluate(copy_example, [address, entry.title, form and form.title])
                found, example = request_in(command), (form or entry).example
                for value in found.values():
                    if isinstance(value, dict) and value.get("array") == "x":
                        del value["array"]
                assert found == json.loads(json.dumps(example)), entry.name


def test_own_data_clears_the_whole_example(page):
    choose(page, "membership-audit", "Two lists")
    press(page, "Load an example")
    expect(page.locator(".banner")).to_be_visible()
    paste(page, "member_scores", "0.1\n0.2")
    expect(page.locator(".banner")).to_be_hidden()
    assert request_of(page) == {"member_scores": [0.1, 0.2]}


def test_a_penalty_is_a_setting_of_the_example_and_not_data(page):
    choose(page, "dictionary-learn")
    expect(page.locator(".drop:visible")).to_have_count(1)
    press(page, "Load an example")
    expect(page.locator(".banner")).to_be_visible()
    enter(page, l1="25%")
    request = request_of(page)
    assert request["l1"] == 0.25
    assert request.keys() == find_experiment("dictionary-learn").example.keys()


@with_a_key
def test_a_job_is_watched_and_cancelled(page):
    choose(page, "dictionary-learn")
    press(page, "Load an example")
    page.get_by_text("More settings").click()
    # Many minutes of work, so that it cannot end before the click.
    enter(page, steps="300000")
    press(page, "Run")
    page.wait_for_function("() => document.querySelector('progress')?.value > 0")
    enter(page, atoms="5")
    page.reload()
    expect(field(page, "atoms")).to_have_value("5")
    expect(page.get_by_role("button", name="Cancel")).to_be_in_viewport()
    press(page, "Cancel")
    page.get_by_role("link", name="The job for the earlier inputs").click()
    expect(page.locator("#answer")).to_contain_text("cancelled")
    page.get_by_role("link", name="Jobs").click()
    page.get_by_label("State").select_option("running")
    expect(page.locator("#jobs")).to_contain_text("No job is in the state")


def test_claims_outlive_a_typo_and_a_reload_and_are_made_of_explained_choices(page):
    choose(page, "evaluate")
    claim(page, "accuracy", "0.8")
    claim(page, "recall", "0,9x")
    page.get_by_label("in which rows").last.select_option("in every group")
    page.reload()
    expect(page.get_by_label("at least").last).to_have_value("0,9x")
    expect(page.locator(".record").last).to_contain_text("the share that are found")
    expect(page.get_by_label("class", exact=True).first).to_be_hidden()
    page.get_by_label("at least").last.fill("")
    page.get_by_label("at most").last.fill("0.9")
    press(page, "Run")
    expect(page.get_by_label("at most").last).to_be_focused()
    page.get_by_label("at most").last.fill("")
    page.get_by_label("at least").last.fill("0.9")
    assert request_of(page)["claims"] == [
        {"metric": "accuracy", "at_least": 0.8},
        {"metric": "worst_group_recall", "at_least": 0.9},
    ]


def test_a_known_answer_says_so_and_the_form_keeps_the_users_own_file(page):
    losses = "0\n" * 70 + "1\n"
    choose(page, "certify", "Held-out losses")
    upload(page, "losses", "loss\n" + losses, "monday.csv")
    first = verdict(page)
    page.get_by_role("link", name="Files").click()
    press(page, "Delete")
    expect(page.locator("#files")).not_to_contain_text("monday.csv")
    choose(page, "certify", "Held-out losses")
    upload(page, "losses", "loss\n" + losses, "tuesday.csv")
    assert verdict(page) == first
    expect(page.locator("#answer")).to_contain_text("already known")
    page.reload()
    expect(field(page, "losses").locator(":checked")).to_contain_text("tuesday.csv")
