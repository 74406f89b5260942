data: mnist
layers:
	- linear
