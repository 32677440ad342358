"""Python imports this at start-up in every process under test, since this folder leads its PYTHONPATH."""

import os
import sys


def _run_shadowed() -> None:
    """The project or the system may have a `sitecustomize` too."""
    from importlib.machinery import PathFinder

    here = os.path.dirname(__file__)
    spec = PathFinder.find_spec("sitecustomize", [folder for folder in sys.path if folder != here])
    if spec and spec.loader and spec.origin != __file__:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))


if "KAIZEN_TRAFFIC" in os.environ:
    import kaizen_capture

    kaizen_capture.install()
_run_shadowed()
if "KAIZEN_TREE" in os.environ:
    for name in ("KAIZEN_CHECKOUT", "KAIZEN_MAIN"):
        if name in os.environ:
            import kaizen_redirect

            kaizen_redirect.install(os.environ[name], os.environ["KAIZEN_TREE"])
    if "KAIZEN_LINES" in os.environ:
        import kaizen_lines

        kaizen_lines.install(os.environ["KAIZEN_TREE"], os.environ["KAIZEN_LINES"])
