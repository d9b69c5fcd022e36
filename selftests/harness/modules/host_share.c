// SPDX-License-Identifier: GPL-2.0
/*
 * Samples the one CPU of an instruction-counting guest, to find the part of its
 * work that a real adapter would leave to the host. Load it before the modules
 * that it names.
 *
 * /proc/host_share	write 1 to begin anew and 0 to stop; read the host's samples, and all
 * /proc/host_profile	the function and the module of each of the host's samples
 *
 * The pause between samples is random, and begins when the last is done. With
 * perf's fixed period, samples lock to a loop of like length and miss parts of it.
 */
#include <linux/hrtimer.h>
#include <linux/module.h>
#include <linux/prandom.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>
#include <asm/irq_regs.h>
#include <asm/syscall.h>
#include <asm/unwind.h>

#define MEAN_PAUSE_NS	16384
/* Each takes longer than the pause, and more would add little. */
#define MAX_SAMPLES	50000
#define MAX_PROFILE	16384

static struct part {
	const char *name;
	bool is_hosts;
	const struct module *module;
} parts[] = {
	{ "ibs", true },
	{ "smc", true },
	{ "rdma_rxe", false },
	/* A real adapter's doorbell needs no system call. A wait for its event does. */
	{ "ib_uverbs", false },
};

static struct hrtimer timer;
static struct rnd_state dice;
static unsigned long host_samples, all_samples, profile[MAX_PROFILE];

static bool awaits_event(const struct part *part)
{
	return !strcmp(part->name, "ib_uverbs") && !(current->flags & PF_KTHREAD) &&
	       syscall_get_nr(current, task_pt_regs(current)) == __NR_read;
}

/*
 * The innermost frame that is in one of the parts decides. With none, a program's
 * sample is the host's, and a kernel thread's is the cost of running rxe's workers.
 */
static bool is_hosts(struct pt_regs *regs)
{
	struct unwind_state state;
	const struct part *part;

	if (user_mode(regs))
		return true;

	for (unwind_start(&state, current, regs, NULL); !unwind_done(&state);
	     unwind_next_frame(&state))
		for (part = parts; part < parts + ARRAY_SIZE(parts); part++)
			if (part->module &&
			    within_module_mem_type(state.ip, part->module, MOD_TEXT))
				return part->is_hosts || awaits_event(part);
	return !(current->flags & PF_KTHREAD);
}

static enum hrtimer_restart take_sample(struct hrtimer *unused)
{
	struct pt_regs *regs = get_irq_regs();

	if (regs && !is_idle_task(current)) {
		all_samples++;
		if (is_hosts(regs))
			profile[host_samples++ % MAX_PROFILE] = user_mode(regs) ? 0 : regs->ip;
	}
	hrtimer_set_expires(&timer, ktime_get() + MEAN_PAUSE_NS / 4 +
			    prandom_u32_state(&dice) % (MEAN_PAUSE_NS * 3 / 2));
	return all_samples < MAX_SAMPLES ? HRTIMER_RESTART : HRTIMER_NORESTART;
}

static ssize_t write_share(struct file *file, const char __user *text, size_t len, loff_t *position)
{
	bool on;
	int err = kstrtobool_from_user(text, len, &on);

	if (err)
		return err;

	hrtimer_cancel(&timer);
	if (on) {
		host_samples = 0;
		all_samples = 0;
		hrtimer_start(&timer, MEAN_PAUSE_NS, HRTIMER_MODE_REL_HARD);
	}
	return len;
}

static int show_share(struct seq_file *out, void *unused)
{
	seq_printf(out, "%lu %lu\n", host_samples, all_samples);
	return 0;
}

static int open_share(struct inode *inode, struct file *file)
{
	return single_open(file, show_share, NULL);
}

static const struct proc_ops share_ops = {
	.proc_open	= open_share,
	.proc_read	= seq_read,
	.proc_write	= write_share,
	.proc_release	= single_release,
};

static void *profile_start(struct seq_file *out, loff_t *index)
{
	return *index < min_t(loff_t, host_samples, MAX_PROFILE) ? &profile[*index] : NULL;
}

static void *profile_next(struct seq_file *out, void *sample, loff_t *index)
{
	++*index;
	return profile_start(out, index);
}

static void profile_stop(struct seq_file *out, void *sample)
{
}

static int profile_show(struct seq_file *out, void *sample)
{
	void *address = *(void **)sample;

	if (address)
		seq_printf(out, "%ps\n", address);
	else
		seq_puts(out, "(user space)\n");
	return 0;
}

static const struct seq_operations profile_ops = {
	.start	= profile_start,
	.next	= profile_next,
	.stop	= profile_stop,
	.show	= profile_show,
};

static int note_module(struct notifier_block *block, unsigned long state, void *data)
{
	const struct module *module = data;
	struct part *part;

	for (part = parts; part < parts + ARRAY_SIZE(parts); part++)
		if (!strcmp(module->name, part->name))
			WRITE_ONCE(part->module, state == MODULE_STATE_GOING ? NULL : module);
	return NOTIFY_OK;
}

static struct notifier_block notifier = { .notifier_call = note_module };

/* It has no exit, and lasts as long as its guest. */
static int __init host_share_init(void)
{
	prandom_seed_state(&dice, 1);
	hrtimer_init(&timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_HARD);
	timer.function = take_sample;

	if (!proc_create_seq("host_profile", 0400, NULL, &profile_ops))
		return -ENOMEM;
	if (!proc_create("host_share", 0600, NULL, &share_ops)) {
		remove_proc_entry("host_profile", NULL);
		return -ENOMEM;
	}
	return register_module_notifier(&notifier);
}
module_init(host_share_init);

MODULE_DESCRIPTION("Samples the host's share of a benchmark");
MODULE_LICENSE("GPL");
