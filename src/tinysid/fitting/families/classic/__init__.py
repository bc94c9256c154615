"""The founding methods in their classic form: the delta rule, and Werbos's net."""
