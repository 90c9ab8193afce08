"""The anomaly detector. `docs/alarms.md` explains it, and `model.py` joins the parts."""
