# SPDX-License-Identifier: GPL-2.0
# The user's entry points. "make help" lists them; Kbuild is the module's own.

KDIR ?= /lib/modules/$(shell uname -r)/build

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
SRCDIR ?= $(PREFIX)/src
PKGCONFIGDIR ?= $(LIBDIR)/pkgconfig
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/ibs
COMPLETIONDIR ?= $(DATADIR)/bash-completion/completions
LDCONFIG ?= ldconfig
install_variables := DESTDIR PREFIX BINDIR LIBDIR INCLUDEDIR SRCDIR PKGCONFIGDIR MANDIR DOCDIR \
	COMPLETIONDIR LDCONFIG
quote = '$(subst ','\'',$(1))'

# Each is passed on as it was typed. Exporting one would make make expand it.
report_variables := PEER PEER_ADDRESS ADDRESS REPORT SUITES PERF_TIME PERF_PORT STEP_LIMIT
unexport $(report_variables)

harness := selftests/harness
kernels = $(or $(KERNEL),debug 7.3 6.12 6.1 $(long_kernels))
guest_kernel := $(or $(KERNEL),6.12)
run_tests := selftests/run.py $(addprefix --kernel ,$(KERNEL)) $(addprefix --test ,$(T)) \
	$(addprefix --driver ,$(DRIVER)) $(addprefix --part ,$(PART))
submake := -s --no-print-directory -j$(shell nproc)

.PHONY: module userlib install uninstall deb demo shell test test-long test-programs \
	bench report lint clean help

module:		## ibs.ko for this machine's kernel, or for KDIR
	$(MAKE) -C $(KDIR) M=$(CURDIR) modules

userlib:	## libibs, the ibs command and the examples, in build/
	@$(MAKE) $(submake) -C userlib

install: userlib	## the library, tools, manual and DKMS source: PREFIX=/usr/local DESTDIR=
uninstall:	## remove those again, given the same variables
install uninstall:
	@$(foreach name,$(install_variables),$(name)=$(call quote,$($(name)))) packaging/install.sh $@

deb:		## Debian packages, in build/
	@$(harness)/packages.sh packaging
	@packaging/deb.sh

demo:		## a file transfer and a chunk server, in a QEMU guest
shell:		## a shell in a guest with the module loaded: KERNEL=6.1|6.12|7.3|debug
demo shell:
	@$(harness)/packages.sh guest
	@$(harness)/module.sh $(guest_kernel)
	@$(MAKE) $(submake) -C userlib
	@$(harness)/guest.sh $(if $(filter demo,$@),--seconds 600 $(guest_kernel) selftests/demo.sh,$(guest_kernel))

test-programs:
	@$(harness)/packages.sh guest test programs packaging $(filter arm64,$(kernels))
	@$(harness)/servers.sh >/dev/null
	@$(harness)/sshd.sh >/dev/null
	@$(if $(long_kernels)$(findstring any_program,$(T)),$(harness)/long_programs.sh >/dev/null)
	@for kernel in $(kernels); do IBS_TEST_MODULES=1 $(harness)/module.sh $$kernel || exit; done
	@$(harness)/kernel.sh source >/dev/null
	@$(MAKE) $(submake) -C userlib
	@$(MAKE) $(submake) -C selftests suites
	@$(MAKE) $(submake) -C selftests/field
	@$(if $(filter arm64,$(kernels)),$(harness)/arm64.sh programs)

test: test-programs	## the short plan, or KERNEL=6.1 T=closing.half_close, or DRIVER=siw
	@$(run_tests)

test-long: long_kernels := 5.10 arm64
test-long: test-programs	## every suite on every kernel, or PART=siw,failure; it resumes
	@$(run_tests) --long

bench:		## AF_IBS beside rsockets, SMC-R, qperf and UCX
	@$(harness)/packages.sh guest test bench programs
	@$(harness)/servers.sh >/dev/null
	@IBS_TEST_MODULES=1 $(harness)/module.sh 6.12
	@$(MAKE) $(submake) -C userlib
	@$(MAKE) $(submake) -C selftests bench
	@selftests/bench/report.py
	@PYTHONPATH=selftests/lib selftests/bench/wall_clock.py

report:		## harmless tests and ibs perf on this host and PEER=[USER@]HOST, in one file
	@selftests/field/field_report.py \
		$(foreach name,$(report_variables),$(name)=$(call quote,$(value $(name))))

lint:		## checkpatch, sparse, compiler warnings, shellcheck, flake8, mypy
	@$(harness)/packages.sh guest test bench lint
	@.ci/lint

clean:		## remove what was built, but not the cached kernels
	rm -rf build kmod/probed.h Module.symvers modules.order
	find . -name .git -prune -o -type f \
		\( -name '*.o' -o -name '*.ko' -o -name '*.mod*' -o -name '.*.cmd' \) -exec rm {} +

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 12
