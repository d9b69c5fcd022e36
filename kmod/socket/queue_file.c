// SPDX-License-Identifier: GPL-2.0
#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/sched/signal.h>

#include "socket/sock.h"

static bool ibs_copy_record(void __user *to, size_t size, const struct ibs_record *record)
{
	size_t rest = size - sizeof(*record);

	return !copy_to_user(to, record, sizeof(*record)) &&
	       (!rest || !clear_user(to + sizeof(*record), rest));
}

/* A record leaves the queue only once the program has it. */
static int ibs_reap_ready(struct ibs_queue *queue, const struct ibs_reap_args *request)
{
	void __user *to = u64_to_user_ptr(request->records);
	u32 wanted = min(request->nr_records, IBS_MAX_QUEUE_DEPTH);
	struct ibs_entry *entry;
	int count = 0;

	if (!ibs_queue_has_news(queue))
		return 0;

	ibs_queue_gather(queue);
	if (mutex_lock_killable(&queue->reap_turn))
		return -EINTR;

	while (count < wanted && (entry = ibs_queue_peek(queue))) {
		if (!ibs_copy_record(to, request->record_size, &entry->record)) {
			count = count ?: -EFAULT;
			break;
		}
		ibs_queue_pop(queue, entry);
		to += request->record_size;
		count++;
		cond_resched();
	}
	mutex_unlock(&queue->reap_turn);
	return count;
}

/* News wakes one waiter, which passes the wake-up on if it leaves any behind. */
static int ibs_reap_waiting(struct ibs_queue *queue, const struct ibs_reap_args *request,
			    long timeout)
{
	unsigned long deadline = jiffies + timeout;
	DEFINE_WAIT(wait);
	int ret;

	do {
		prepare_to_wait_exclusive(&queue->wait, &wait, TASK_INTERRUPTIBLE);
		if (!ibs_queue_has_news(queue))
			schedule_timeout(timeout);
		finish_wait(&queue->wait, &wait);

		ret = ibs_reap_ready(queue, request);
		if (!ret && signal_pending(current))
			ret = request->timeout_ms ? -EINTR : -ERESTARTSYS;
		/* Prompts that bring no record take time too. */
		if (request->timeout_ms)
			timeout = max_t(long, deadline - jiffies, 0);
		cond_resched();
	} while (!ret && timeout);

	if (ibs_queue_has_news(queue))
		wake_up_interruptible(&queue->wait);
	return ret;
}

static bool ibs_is_reap(const struct ibs_reap_args *request)
{
	return !(request->flags & ~IBS_REAP_DONTWAIT) && ibs_is_record_size(request->record_size);
}

static int ibs_reap(struct file *file, const struct ibs_reap_args *request)
{
	struct ibs_queue *queue = file->private_data;
	int ret = ibs_reap_ready(queue, request);

	if (ret || (request->flags & IBS_REAP_DONTWAIT) || (file->f_flags & O_NONBLOCK) ||
	    !request->nr_records)
		return ret;
	return ibs_reap_waiting(queue, request, ibs_arg_timeout(request->timeout_ms));
}

static int ibs_call_reap(struct file *file, struct ibs_arg arg)
{
	struct ibs_reap_args request;

	return ibs_arg_copy(&request, sizeof(request), arg) ?:
	       ibs_is_reap(&request) ? ibs_reap(file, &request) : -EINVAL;
}

static int ibs_give_run_results(const struct ibs_run_args *request, struct ibs_run_args __user *to)
{
	return put_user(request->nr_accepted, &to->nr_accepted) ?:
	       put_user(request->refusal, &to->refusal);
}

static int ibs_call_run(struct file *file, struct ibs_arg arg)
{
	struct ibs_run_args request;
	int ret = ibs_arg_copy(&request, sizeof(request), arg);

	if (ret)
		return ret;
	if (!ibs_is_reap(&request.reap))
		return -EINVAL;
	if (request.nr_submissions > IBS_MAX_QUEUE_DEPTH || request.submission_size > PAGE_SIZE)
		return -E2BIG;

	/* Nothing is submitted unless the program can be told. */
	request.nr_accepted = 0;
	request.refusal = 0;
	ret = ibs_give_run_results(&request, arg.from);
	if (ret)
		return ret;

	ibs_run_submit(file->private_data, &request);
	if (request.refusal)
		request.reap.flags |= IBS_REAP_DONTWAIT;
	ret = ibs_give_run_results(&request, arg.from) ?: ibs_reap(file, &request.reap);
	/* A restart would submit them again. */
	return request.nr_accepted && (ret == -ERESTARTSYS || ret == -EINTR) ? 0 : ret;
}

static long ibs_queue_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	switch (IBS_CALL(cmd)) {
	case IBS_CALL(IBS_IOC_REAP):
		return ibs_call_reap(file, ibs_arg_of(cmd, arg));
	case IBS_CALL(IBS_IOC_RUN):
		return ibs_call_run(file, ibs_arg_of(cmd, arg));
	default:
		return -ENOTTY;
	}
}

static __poll_t ibs_queue_poll(struct file *file, poll_table *wait)
{
	struct ibs_queue *queue = file->private_data;

	poll_wait(file, &queue->wait, wait);
	/* Pairs with ibs_queue_prompt(): it sees this waiter, or we see its feeder. */
	smp_mb();
	ibs_queue_gather(queue);
	return ibs_queue_events(queue);
}

static int ibs_queue_release(struct inode *inode, struct file *file)
{
	ibs_queue_close(file->private_data);
	return 0;
}

static const struct file_operations ibs_queue_fops = {
	.owner		= THIS_MODULE,
	.unlocked_ioctl	= ibs_queue_ioctl,
	.compat_ioctl	= compat_ptr_ioctl,
	.poll		= ibs_queue_poll,
	.release	= ibs_queue_release,
	IBS_URING_OP(ibs_uring_command)
};

/* Returns a descriptor. */
int ibs_queue_open(struct net *net, struct ibs_arg arg)
{
	struct ibs_queue_create request;
	struct ibs_queue *queue;
	int ret;

	ret = ibs_arg_copy(&request, sizeof(request), arg);
	if (ret)
		return ret;
	if (request.flags & ~IBS_QUEUE_TIMESTAMPS)
		return -EINVAL;
	if (request.depth > IBS_MAX_QUEUE_DEPTH)
		return -E2BIG;

	queue = ibs_queue_create(net, request.depth ?: IBS_DEFAULT_QUEUE_DEPTH,
				 request.flags & IBS_QUEUE_TIMESTAMPS);
	if (!queue)
		return -ENOMEM;

	ret = anon_inode_getfd("[ibs-queue]", &ibs_queue_fops, queue, O_RDWR | O_CLOEXEC);
	if (ret < 0)
		ibs_queue_put(queue);
	return ret;
}

/* Returns a reference. */
struct ibs_queue *ibs_queue_from_fd(int fd)
{
	struct ibs_queue *queue = ERR_PTR(-EBADFD);
	struct file *file = fget(fd);

	if (!file)
		return ERR_PTR(-EBADF);
	if (file->f_op == &ibs_queue_fops)
		queue = ibs_queue_get(file->private_data);
	fput(file);
	return queue;
}
