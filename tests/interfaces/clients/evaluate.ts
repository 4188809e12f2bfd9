// Uploads a table to a service, evaluates a claim about it, and prints the verdict.
import { readFileSync } from "node:fs";
import { Configuration, DatasetsApi, QualityApi } from "./client/index.js";

async function main(url: string, path: string) {
  const configuration = new Configuration({ basePath: url });
  const file = new File([readFileSync(path)], "predictions.csv");
  const upload = (await new DatasetsApi(configuration).uploadDataset(file)).data;
  const request = {
    table: { dataset: upload.id },
    label: "label",
    prediction: "guess",
    claims: ["accuracy >= 0.9"],
  };
  const { result } = (await new QualityApi(configuration).runEvaluate(request, "wait=100")).data;
  console.log(result?.passed, result?.claims[0].verdict);
}

main(process.argv[2], process.argv[3]);
