# SPDX-License-Identifier: GPL-2.0

obj-m += ibs.o
# The layers, lowest first. A file may include only from its own folder and those before it.
ibs-y := $(addprefix kmod/base/, wire.o session.o credit.o split.o state.o reason.o settings.o \
	addr.o trace.o counters.o line.o account.o budget.o)
ibs-$(CONFIG_MEMCG) += kmod/base/cgroup.o
ibs-y += $(addprefix kmod/soft/, rxe.o rxe_id.o rxe_late.o siw.o)
ibs-y += $(addprefix kmod/device/, zone.o filter.o port.o dma.o stock.o device.o)
ibs-y += $(addprefix kmod/lane/, kbuf.o qp.o qp_setup.o lane.o)
ibs-y += $(addprefix kmod/memory/, mapping.o memlock.o pages.o mr.o loan.o pin.o region.o \
	domain.o region_table.o queue.o batch.o)
ibs-y += $(addprefix kmod/conn/, receipt.o tx.o control.o rx.o onesided.o notify.o resume.o \
	loss.o timer.o conn.o cqe.o progress.o waiter.o info.o lanes.o lifetime.o owner.o handshake.o)
ibs-$(CONFIG_FAULT_INJECTION_DEBUG_FS) += kmod/conn/inject.o
ibs-y += $(addprefix kmod/stream/, stream.o lend.o io.o)
ibs-y += $(addprefix kmod/cm/, id.o route.o path.o token.o bind.o pair.o pace.o dial.o \
	connect.o answer.o listen.o)
ibs-y += $(addprefix kmod/socket/, interrupted.o hint.o sock.o info.o calls.o sockopt.o \
	domain_file.o submit.o run.o uring.o queue_file.o await.o ioctl.o family.o)
ibs-y += $(addprefix kmod/upgrade/, tcp.o inbound.o outbound.o obstacle.o peers.o door.o \
	upgrade.o detour.o request.o close.o review.o send.o receive.o query.o sockopt.o ulp.o \
	rule.o)
ibs-y += $(addprefix kmod/netlink/, message.o device.o event.o socket.o counters.o admin.o \
	rule.o family.o)
ibs-y += kmod/main.o

ifdef IBS_KUNIT
obj-m += ibs_kunit.o
ibs_kunit-y := $(patsubst $(src)/%.c,%.o,$(wildcard $(src)/kunit/*.c))
endif

ccflags-y := -I$(src)/uapi -I$(src)/kmod -I$(obj)/kmod
# Kernels before 5.18 are written in an older C.
ccflags-y += $(if $(filter -std=gnu89,$(KBUILD_CFLAGS)),-std=gnu11)

# A vendor's RDMA stack in place of the kernel's: see docs/install.md.
ifeq ($(origin IBS_RDMA_DIR),undefined)
ibs-stacks := $(addsuffix /$(KERNELRELEASE),/usr/src/ofa_kernel-dkms/$(UTS_MACHINE) \
	/usr/src/ofa_kernel/$(UTS_MACHINE) /usr/src/ofa_kernel)
# The default was built for some other kernel, unless this one has the vendor's modules too.
ibs-stacks += $(shell grep -qs /mlx_compat.ko $(MODLIB)/modules.dep && \
	echo /usr/src/ofa_kernel/default)
IBS_RDMA_DIR := $(patsubst %/Module.symvers,%, \
	$(firstword $(wildcard $(ibs-stacks:=/Module.symvers))))
# The kernel's own headers would give a module that does not load.
ifeq ($(IBS_RDMA_DIR),)
ifneq ($(filter %/default,$(ibs-stacks)),)
$(error $(KERNELRELEASE) has a vendor's RDMA stack, whose headers are not in /usr/src/ofa_kernel: \
	install them, or set IBS_RDMA_DIR)
endif
endif
endif

ifneq ($(IBS_RDMA_DIR),)
IBS_RDMA_SYMVERS ?= $(IBS_RDMA_DIR)/Module.symvers
# Going on with the kernel's own would give a module that does not load, or misreads structures.
$(foreach path,$(IBS_RDMA_DIR)/include/rdma/ib_verbs.h $(IBS_RDMA_SYMVERS), \
	$(if $(filter /%,$(wildcard $(path))),, \
		$(error the vendor's RDMA stack: $(path) is missing, or is not an absolute path)))
# ccflags-y would come after the kernel's directories.
LINUXINCLUDE := -I$(IBS_RDMA_DIR)/include -I$(IBS_RDMA_DIR)/include/uapi $(LINUXINCLUDE)
ibs-rdma-flags := $(addprefix -include ,$(wildcard $(IBS_RDMA_DIR)/include/linux/compat-2.6.h)) \
	$(IBS_RDMA_CFLAGS)
ccflags-y += $(ibs-rdma-flags)
KBUILD_EXTRA_SYMBOLS += $(IBS_RDMA_SYMVERS)
$(obj)/kmod/probed.h: $(IBS_RDMA_SYMVERS)
else ifneq ($(IBS_RDMA_SYMVERS)$(IBS_RDMA_CFLAGS),)
$(error IBS_RDMA_SYMVERS and IBS_RDMA_CFLAGS need IBS_RDMA_DIR)
endif

# Defines IBS_HAVE_<NAME> for each kmod/probes/<NAME>.c that this kernel compiles.
ibs-probes := $(sort $(wildcard $(src)/kmod/probes/*.c))
# Headers do not show what is exported. Defines IBS_EXPORTS_<symbol> for each of these that is.
ibs-exports := int_active_memcg
ibs-probe-flags = $(NOSTDINC_FLAGS) $(LINUXINCLUDE) $(KBUILD_CPPFLAGS) $(KBUILD_CFLAGS) \
	-include $(srctree)/include/linux/compiler_types.h $(ibs-rdma-flags) -DMODULE \
	-DKBUILD_MODNAME='"ibs"' -w -fsyntax-only

quiet_cmd_ibs_probe = PROBE   $@$(if $(IBS_RDMA_DIR), with the RDMA stack in $(IBS_RDMA_DIR))
      cmd_ibs_probe = for probe in $(ibs-probes); do \
		if $(CC) $(ibs-probe-flags) $$probe 2>/dev/null; then \
			echo "$(pound)define IBS_HAVE_$$(basename $$probe .c)"; \
		fi; \
	done >$@; \
	for symbol in $(ibs-exports); do \
		if grep -qsw $$symbol $(objtree)/Module.symvers; then \
			echo "$(pound)define IBS_EXPORTS_$$symbol"; \
		fi; \
	done >>$@

$(obj)/kmod/probed.h: $(ibs-probes) $(objtree)/include/generated/utsrelease.h FORCE
	$(call if_changed,ibs_probe)

targets += kmod/probed.h
$(addprefix $(obj)/,$(ibs-y) $(ibs_kunit-y)): $(obj)/kmod/probed.h
