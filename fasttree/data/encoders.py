ENCODERS = {"auto": None, "cpu": None, "reference": None}
