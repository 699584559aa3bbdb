"""Runs that go on from one another, and the claim that they share.

1. A run with `resumeFrom` reads the earlier run, and is resolved. A rejection here changes nothing.
2. It writes its name into that run's `status.resumedBy`, under a precondition. So a run is resumed once.
3. It becomes an owner of the claim, which then lasts as long as it does.
4. All that it takes over goes into its own status. If it ends before that, step 2 does not count.
5. Just before its pod is made, it becomes the claim's holder, once the last one has provably ended. A first run
   does only this, and the step before.

After a disruption, a run's final status names its successor at once, and the controller then makes that run.
"""
