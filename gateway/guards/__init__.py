"""What every call must pass. Each guard takes a `Handler` and gives one; `app.py` lists their order."""
