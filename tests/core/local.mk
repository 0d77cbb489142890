include tests/bad_plugins/local.mk
