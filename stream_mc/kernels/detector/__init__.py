"""The anomaly detector. `docs/method.md` explains it, and `model.py` joins the parts."""
