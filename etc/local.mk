dist_pkgdata_DATA = etc/ptxrt.conf

vendordropindir = $(pkgdatadir)/ptxrt.conf.d
admindropindir = $(sysconfdir)/$(PACKAGE)/ptxrt.conf.d
install-data-local: install-drop-in-directories
install-drop-in-directories:
	$(MKDIR_P) '$(DESTDIR)$(vendordropindir)' '$(DESTDIR)$(admindropindir)'
