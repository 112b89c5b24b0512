/* Opening the store. */
#include "store.h"
#include "../host/host.h"

bool pvg_store_open(pvg_store **out, pvg_context *context, pvg_error **err)
{
	const char *home = pvg_context_home(context, err);
	if (!home)
		return false;
	*out = g_new0(pvg_store, 1);
	(*out)->context = context;
	(*out)->url = g_build_filename(home, "store", NULL);
	return pvg_storage_open(&(*out)->storage, context, (*out)->url, err);
}

void pvg_store_free(pvg_store *store)
{
	if (!store)
		return;
	pvg_storage_free(store->storage);
	g_free(store->url);
	g_free(store);
}
