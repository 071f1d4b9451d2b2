# The same project for make. It builds in the current folder.
VPATH := $(dir $(MAKEFILE_LIST))../cases
PROGRAMS := clean-disjoint-halves stale-device-missing-update leak-enter-without-exit

.PHONY: check
check: $(PROGRAMS:=.run)

$(PROGRAMS:=.run): %.run: %
	./$<
