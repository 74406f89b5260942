data: mnist
layers:
	- linear
#~ error: this line is indented with a tab
