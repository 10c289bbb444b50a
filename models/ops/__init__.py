"""The tensor operations of the encoders, in a reference torch backend and a CPU kernel backend."""
