// SPDX-License-Identifier: MIT
/* What the client of ibs perf prints. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>

#include "perf.h"

/* How often an operation's bytes cross the wire. The other tests have no rate in bytes. */
static const int crossings[PERF_TESTS] = {
	[PERF_PINGPONG] = 2, [PERF_STREAM] = 1, [PERF_WRITE] = 1, [PERF_READ] = 1,
	[PERF_TAGGED] = 2,
};

static double per_second(const struct perf_result *result, double each)
{
	return result->operations * each * NS_PER_S / result->elapsed_ns;
}

static double bytes_per_second(const struct perf_result *result)
{
	const struct perf_options *options = result->options;

	return per_second(result, (double)options->size * crossings[options->test]);
}

static void print_rate(FILE *file, const struct perf_result *result)
{
	double bytes = bytes_per_second(result);

	fprintf(file, "%.0f operations/s", per_second(result, 1));
	if (bytes)
		fprintf(file, ", %.2f MB/s (%.3f Gb/s)", bytes / 1e6, bytes * 8 / 1e9);
	fputc('\n', file);
}

static const struct {
	const char *name;
	double percent;
} percentiles[] = { { "p50", 50 }, { "p90", 90 }, { "p99", 99 }, { "p999", 99.9 } };

static void print_latencies(const struct perf_result *result)
{
	for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++) {
		double us = histogram_percentile(&result->latency, percentiles[i].percent) / 1e3;

		if (json)
			printf("\"%s\": %.3f, ", percentiles[i].name, us);
		else
			printf("p%g %.1f, ", percentiles[i].percent, us);
	}
	printf(json ? "\"max\": %.3f}}\n" : "max %.1f\n", result->latency.max / 1e3);
}

static void print_json(const struct perf_result *result)
{
	const struct perf_options *options = result->options;

	printf("{\"test\": \"%s\", \"size\": %" PRIu64 ", \"batch\": %" PRIu64 ", ",
	       perf_test_names[options->test], options->size, options->batch);
	printf("\"verified\": %s, \"seconds\": %.6f, \"operations\": %" PRIu64 ", ",
	       options->verify ? "true" : "false", (double)result->elapsed_ns / NS_PER_S,
	       result->operations);
	printf("\"operations_per_second\": %.3f, ", per_second(result, 1));
	if (crossings[options->test])
		printf("\"bytes_per_second\": %.3f, ", bytes_per_second(result));
	printf("\"latency_us\": {");
	print_latencies(result);
}

static void print_text(const struct perf_result *result)
{
	const struct perf_options *options = result->options;

	printf("%s: %" PRIu64 " operations of %" PRIu64 " bytes in %.2f s%s\n",
	       perf_test_names[options->test], result->operations, options->size,
	       (double)result->elapsed_ns / NS_PER_S, options->verify ? ", verified" : "");
	printf("throughput: ");
	print_rate(stdout, result);
	printf("latency of a batch of %" PRIu64 ", in us: ", options->batch);
	print_latencies(result);
}

void perf_print_progress(const struct perf_result *result)
{
	if (json)
		return;
	fprintf(stderr, "%5.1f s  ", (double)result->elapsed_ns / NS_PER_S);
	print_rate(stderr, result);
}

void perf_print_result(const struct perf_result *result)
{
	if (json)
		print_json(result);
	else
		print_text(result);
	if (fflush(stdout))
		err(1, "output");
}
