from genbound.operations.catalogue import find_experiment
from genbound.operations.operation import no_progress


def run(name, /, progress=no_progress, **fields):
    """An experiment's result as a worker has it: its arrays are `Array` objects."""
    return find_experiment(name).run_here(fields, progress)
