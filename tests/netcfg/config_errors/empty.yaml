#~ error: the config is empty
