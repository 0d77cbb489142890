include plugins/softmax_rows/local.mk
include plugins/softmax/local.mk
include plugins/causal_softmax/local.mk
include plugins/bias_add/local.mk
include plugins/reduction/local.mk
include plugins/sampling/local.mk
