/* Fuzzes the result of rpcbind's DUMP, up to the choice of entries to change. Nothing is sent. */
#include <assert.h>
#include <rpc/rpc.h>

#include "proxy/front/portmap.h"
#include "proxy/locks/nlm_rpcb.h"

#define NLM_PROGRAM 100021

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
CLIENT *__wrap_clnt_vc_create(int fd, const struct netbuf *address, rpcprog_t program,
			      rpcvers_t version, u_int send_size, u_int receive_size);
bool __wrap_portmap_set(const struct portmap_entry *mapping);
bool __wrap_portmap_unset(const struct portmap_entry *mapping);

static XDR dump;

static enum clnt_stat
fake_call(CLIENT *client, rpcproc_t procedure, xdrproc_t encode, void *arguments, xdrproc_t decode,
	  void *results, struct timeval timeout)
{
	(void)client, (void)procedure, (void)encode, (void)arguments, (void)timeout;
	return decode(&dump, results) ? RPC_SUCCESS : RPC_CANTDECODERES;
}

static void
fake_destroy(CLIENT *client)
{
	(void)client;
}

CLIENT *
__wrap_clnt_vc_create(int fd, const struct netbuf *address, rpcprog_t program, rpcvers_t version,
		      u_int send_size, u_int receive_size)
{
	static struct clnt_ops operations = { .cl_call = fake_call, .cl_destroy = fake_destroy };
	static CLIENT client = { .cl_ops = &operations };

	(void)fd, (void)address, (void)program, (void)version, (void)send_size, (void)receive_size;
	return &client;
}

bool
__wrap_portmap_unset(const struct portmap_entry *mapping)
{
	assert(mapping->program == NLM_PROGRAM && mapping->version == 4);
	return true;
}

bool
__wrap_portmap_set(const struct portmap_entry *mapping)
{
	assert(mapping->port != 0);
	return __wrap_portmap_unset(mapping);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct daemon_ports ours = { .nfs = 295, .nlm = 296, .ipv6 = true };
	struct nlm_rpcb_state state = { 0 };

	xdrmem_create(&dump, (char *)data, (u_int)size, XDR_DECODE);
	nlm_rpcb_register(ours, &state);
	xdrmem_create(&dump, (char *)data, (u_int)size, XDR_DECODE);
	nlm_rpcb_restore(ours);
	return 0;
}
