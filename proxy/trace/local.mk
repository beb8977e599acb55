noinst_LIBRARIES += libtrace.a
libtrace_a_SOURCES = \
	proxy/trace/path_lookup.c proxy/trace/path_lookup.h \
	proxy/trace/slow_call.c proxy/trace/slow_call.h \
	proxy/trace/topk.c proxy/trace/topk.h \
	proxy/trace/trace_consumer.c proxy/trace/trace_consumer.h \
	proxy/trace/trace_describe.c proxy/trace/trace_describe.h \
	proxy/trace/trace_filter.c proxy/trace/trace_filter.h \
	proxy/trace/trace_names.c proxy/trace/trace_names.h \
	proxy/trace/trace_profile.c proxy/trace/trace_profile.h \
	proxy/trace/trace_reads.c proxy/trace/trace_reads.h \
	proxy/trace/tracer.c proxy/trace/tracer.h
