/* commands-adapter.so: the adapters installed in the adapter directory. The operations take the
 * members of Kiln's requests, and give the bodies of its replies. */
#include "commands.h"

#include <provgate/plugin.h>

#include "adapter/directory/settings.h"
#include "adapter/directory/transfer.h"

#define NAME_PARAMETER                                                                           \
	PVG_PARAMETER("name", PVG_TEXT, .positional = true, .required = true, .metavar = "NAME", \
		      .help = "an installed adapter")
#define NAME_ONLY PVG_PARAMETERS(NAME_PARAMETER, SERVER_ADAPTER_DIR_PARAMETER)

static const struct pvg_operation list = {
	.size = sizeof list,
	.name = "adapter.list",
	.summary = "List the installed adapters, without verifying them",
	.example = "provgate adapter list --adapter-dir adapters",
	.parameters = PVG_PARAMETERS(SERVER_ADAPTER_DIR_PARAMETER),
	.formats = PVG_FORMATS({ "text", print_list }),
	.run = run_list,
};

static const struct pvg_operation detail = {
	.size = sizeof detail,
	.name = "adapter.detail",
	.summary = "Show an installed adapter's files and lineage",
	.example = "provgate adapter detail support-v3",
	.parameters = NAME_ONLY,
	.formats = PVG_FORMATS({ "text", print_detail }),
	.run = run_detail,
};

static const struct pvg_operation receipt = {
	.size = sizeof receipt,
	.name = "adapter.receipt",
	.summary = "Show an installed adapter's legacy receipt.json",
	.example = "provgate adapter receipt support-v3 --format json",
	.parameters = NAME_ONLY,
	.run = run_receipt,
};

static const struct pvg_operation upload = {
	.size = sizeof upload,
	.name = "adapter.upload",
	.summary = "Install an adapter from a .tar.gz, and record its fingerprint",
	.example = "provgate adapter upload support-v3 support-v3.tar.gz",
	.parameters = PVG_PARAMETERS(
		/* Not `required`: in a form it may arrive after the archive. */
		PVG_PARAMETER("name", PVG_TEXT, .positional = true, .metavar = "NAME",
			      .help = "the name to install it under"),
		PVG_PARAMETER("archive", PVG_TEXT, .positional = true, .local = true,
			      .metavar = "FILE", .help = "the archive; standard input by default"),
		SERVER_ADAPTER_DIR_PARAMETER),
	.formats = PVG_FORMATS({ "text", print_upload }),
	.run = run_upload,
};

static const struct pvg_operation download = {
	.size = sizeof download,
	.name = "adapter.download",
	.summary = "Write an installed adapter as a .tar.gz",
	.example = "provgate adapter download support-v3 --output support-v3.tar.gz",
	.parameters = PVG_PARAMETERS(NAME_PARAMETER, TRANSFER_OUTPUT_PARAMETER,
				     SERVER_ADAPTER_DIR_PARAMETER),
	.run = run_download,
};

static const struct pvg_operation load = {
	.size = sizeof load,
	.name = "adapter.load",
	.summary = "Verify an installed adapter and make it live in the server's slot",
	.example = "provgate adapter load support-v3",
	.parameters = PVG_PARAMETERS(
		NAME_PARAMETER,
		PVG_PARAMETER("reload", PVG_FLAG,
			      .help = "read its files again even if it is live already"),
		PVG_PARAMETER("allow_quarantined", PVG_FLAG,
			      .help = "override adapter.canary, and nothing else, on the record"),
		PVG_PARAMETER(
			"allow_mismatch", PVG_FLAG,
			.help = "override other failed checks, on the record; needs --reason"),
		PVG_PARAMETER("reason", PVG_TEXT, .metavar = "TEXT",
			      .help = "why, for the audit log"),
		SERVER_ADAPTER_DIR_PARAMETER),
	.formats = PVG_FORMATS({ "text", print_status }),
	.run = run_load,
};

static const struct pvg_operation unload = {
	.size = sizeof unload,
	.name = "adapter.unload",
	.summary = "Leave nothing live in the server's slot",
	.example = "provgate adapter unload",
	.parameters = PVG_PARAMETERS(SERVER_ADAPTER_DIR_PARAMETER),
	.formats = PVG_FORMATS({ "text", print_status }),
	.run = run_unload,
};

static const struct pvg_operation removal = {
	.size = sizeof removal,
	.name = "adapter.delete",
	.summary = "Remove an adapter that is not live, and its NAME-checkpoint-* directories",
	.example = "provgate adapter delete support-v2",
	.parameters = NAME_ONLY,
	.formats = PVG_FORMATS({ "text", print_status }),
	.run = run_delete,
};

/* Output: {"target": PATH, "expect": the install record's fingerprint, or null}, which are members
 * of the input of `verify` and `activate`. */
static const struct pvg_operation resolve = {
	.size = sizeof resolve,
	.name = "adapter.resolve",
	.summary = "Give the target and the expected fingerprint of an installed adapter",
	.hidden = true,
	.parameters = PVG_PARAMETERS(
		NAME_PARAMETER,
		PVG_PARAMETER("slot", PVG_TEXT, .help = "where it is to be activated, if anywhere"),
		SERVER_ADAPTER_DIR_PARAMETER),
	.run = run_resolve,
};

static const struct pvg_operation loadable = {
	.size = sizeof loadable,
	.name = "adapter.loadable",
	.summary = "Fail if a load would refuse an installed adapter under any policy",
	.hidden = true,
	.parameters = NAME_ONLY,
	.run = run_loadable,
};

static bool run_prepare(struct pvg_call *call, pvg_error **err)
{
	PVG_AUTO(adapter_dir) dir = NULL;
	uint64_t cap;

	if (!adapter_dir_open(&dir, call, err) ||
	    !server_number(&cap, call->context, "max_disk_bytes", err))
		return false;
	adapter_dir_sweep(dir);
	return true;
}

static const struct pvg_operation prepare = {
	.size = sizeof prepare,
	.name = "adapter.prepare",
	.summary = "Check the settings, and clear what a killed process left",
	.hidden = true,
	.run = run_prepare,
};

PVG_PLUGIN(.description = "installs, lists, merges, loads and deletes adapters",
	   .operations = PVG_OPERATIONS(&list, &detail, &receipt, &upload, &download, &load,
					&unload, &removal, &adapter_merge_operation, &resolve,
					&loadable, &prepare, &adapter_bind_operation),
	   .routes = adapter_routes);
