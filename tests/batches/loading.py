from lilith.gaia import load_questions


def load_tasks(*arguments):
    return load_questions(*arguments).tasks
