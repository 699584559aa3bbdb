"""The operator. It coordinates; the gateways enforce.

What is seen (`observe`) becomes `facts` for one pure function (`decide`), which names the next step (`steps`).
The `reconciler` takes that step and asks again. Nothing that matters is held only in memory, and every write
has a precondition, so an operator may die at any step and two may run at once.
"""
