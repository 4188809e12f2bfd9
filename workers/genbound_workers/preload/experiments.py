"""Imports every experiment, once for all compute processes."""

import pkgutil
from importlib import import_module

import genbound
from genbound_workers.template import importing

# What experiments import only when they need it.
_LIBRARIES = ["scipy.special", "scipy.spatial", "scipy.optimize", "pyarrow.compute"]
_SUBJECTS = ["evaluation", "privacy", "sparse", "prediction", "papers", "bounds"]
# No job needs these, and they would load scikit-learn.
_LIBRARY_ONLY = (
    "genbound.bounds.premises.learners",
    "genbound.evaluation.pick_to_learn.estimators",
    "genbound.papers.reproduce",
    "genbound.privacy.auditing",
    "genbound.sparse.estimators",
)

with importing():
    for library in _LIBRARIES:
        import_module(library)
    for subject in _SUBJECTS:
        folder = f"{genbound.__path__[0]}/{subject}"
        for module in pkgutil.walk_packages([folder], f"genbound.{subject}."):
            if not module.name.startswith(_LIBRARY_ONLY):
                import_module(module.name)
