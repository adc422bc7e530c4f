"""Running a function in a forked process."""

import multiprocessing
import warnings


def exit_code_of(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of forking while there are threads
        child.start()
    child.join(60)
    code = child.exitcode
    child.kill()
    return code
