"""The kinds of member. Each is one module with a subclass of `MemberGroup`, and one line in `registry.py`."""
