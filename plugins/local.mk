include plugins/bias_add/local.mk
include plugins/reduction/local.mk
