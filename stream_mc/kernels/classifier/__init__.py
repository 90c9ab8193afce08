"""The classifier. `docs/labels.md` explains it, and `model.py` joins the parts."""
