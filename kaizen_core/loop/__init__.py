"""The steps of the loop, each a function of a `Session`. The API calls them, and the flows wrap them as tasks.

running.run          run the suite on the checkout, or on a commit
running.baseline     the same, as the record of a commit
rescoring.rescore    today's checks on stored outputs
evaluating.evaluate  gate the working tree against a base
fixing.fix           find failures, attempt each cause, and leave a branch for each accepted patch
publishing.publish   push those branches, and open their pull requests

Nothing is imported here, so that `kaizen run` does not wait for git's or the fixers' libraries.
"""
