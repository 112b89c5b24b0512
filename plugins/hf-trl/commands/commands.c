/* commands-export.so: the operations under `provgate export`. */
#include <provgate/plugin.h>

#include "adapter/directory/settings.h"
#include "adapter/directory/transfer.h"
#include "operations.h"
#include "resident.h"

#define NAME(text)                                                                               \
	PVG_PARAMETER("name", PVG_TEXT, .positional = true, .required = true, .metavar = "NAME", \
		      .help = text)
/* The server sends all members in call->document, so none can be `required`. */
#define CREATE_PARAMETERS                                                                        \
	PVG_PARAMETER("name", PVG_TEXT, .positional = true, .metavar = "NAME",                   \
		      .help = "the new export's name"),                                          \
		PVG_PARAMETER("dataset_path", PVG_TEXT, .metavar = "FILE",                       \
			      .help = "a file with one row on each line"),                       \
		PVG_PARAMETER("input_adapter", PVG_TEXT, .metavar = "NAME",                      \
			      .help = "an installed adapter to train on from"),                  \
		PVG_PARAMETER("split_manifest", PVG_VALUE, .metavar = "JSON",                    \
			      .help = "an object that describes the split of the data"),         \
		PVG_PARAMETER("split_manifest_file", PVG_TEXT, .local = true, .metavar = "FILE", \
			      .help = "the same, from a file"),                                  \
		MODEL_PARAMETERS
#define MODEL_PARAMETERS \
	RESIDENT_BASE_MODEL_PARAMETER, RESIDENT_MODEL_ID_PARAMETER, SERVER_ADAPTER_DIR_PARAMETER

static const struct pvg_operation create_sft = {
	.size = sizeof create_sft,
	.name = "export.create.sft",
	.summary = "Export chat rows, with the model's identity, for supervised training in TRL",
	.example = "provgate export create sft support-v4 --dataset-path chats.jsonl",
	.parameters =
		PVG_PARAMETERS(CREATE_PARAMETERS,
			       PVG_PARAMETER("dataset", PVG_TEXT, .metavar = "NAME",
					     .help = "take the rows of an uploaded dataset"),
			       PVG_PARAMETER("examples", PVG_VALUE, .metavar = "JSON",
					     .help = "take the rows of this array"),
			       PVG_PARAMETER("invalid_row_policy", PVG_TEXT, .metavar = "POLICY",
					     .help = "fail (the default), or skip and record rows "
						     "that cannot be trained on")),
	.formats = PVG_FORMATS({ "text", print_summary }),
	.run = export_create_sft,
};

static const struct pvg_operation create_grpo = {
	.size = sizeof create_grpo,
	.name = "export.create.grpo",
	.summary = "Export recorded rollouts, with the model's identity, for GRPO in TRL",
	.example = "provgate export create grpo math-v2 --dataset-path groups.jsonl",
	.parameters = PVG_PARAMETERS(CREATE_PARAMETERS,
				     PVG_PARAMETER("groups", PVG_VALUE, .metavar = "JSON",
						   .help = "take the groups of this array")),
	.formats = PVG_FORMATS({ "text", print_summary }),
	.run = export_create_grpo,
};

static const struct pvg_operation list = {
	.size = sizeof list,
	.name = "export.list",
	.summary = "List the exports",
	.example = "provgate export list",
	.parameters = PVG_PARAMETERS(SERVER_ADAPTER_DIR_PARAMETER),
	.formats = PVG_FORMATS({ "text", print_exports }),
	.run = export_list,
};

/* This and the download set `export_sha256` in call->head. */
static const struct pvg_operation show = {
	.size = sizeof show,
	.name = "export.show",
	.summary = "Verify an export and show its manifest",
	.example = "provgate export show support-v4",
	.parameters = PVG_PARAMETERS(NAME("the export"), SERVER_ADAPTER_DIR_PARAMETER),
	.formats = PVG_FORMATS({ "text", print_detail }),
	.run = export_show,
};

static const struct pvg_operation download = {
	.size = sizeof download,
	.name = "export.download",
	.summary = "Verify an export and write it as a .tar.gz",
	.example = "provgate export download support-v4 --output support-v4.kiln-hf.tar.gz",
	.parameters = PVG_PARAMETERS(NAME("the export"), TRANSFER_OUTPUT_PARAMETER,
				     SERVER_ADAPTER_DIR_PARAMETER),
	.run = export_download,
};

static const struct pvg_operation delete = {
	.size = sizeof delete,
	.name = "export.delete",
	.summary = "Delete an export",
	.example = "provgate export delete support-v4",
	.parameters = PVG_PARAMETERS(NAME("the export"),
				     PVG_PARAMETER("if_match", PVG_TEXT, .metavar = "DIGEST",
						   .help = "only if this is its export_sha256"),
				     SERVER_ADAPTER_DIR_PARAMETER),
	.run = export_delete,
};

static const struct pvg_operation envelope = {
	.size = sizeof envelope,
	.name = "export.envelope",
	.summary = "Verify a completed run and pack the ten files that an import takes",
	.example =
		"provgate export envelope support-v4.kiln-hf support-v4 --output envelope.tar.gz",
	.parameters =
		PVG_PARAMETERS(PVG_PARAMETER("run", PVG_TEXT, .positional = true, .required = true,
					     .local = true, .metavar = "RUN",
					     .help = "the export, with the trainer's result in it"),
			       NAME("the name that the adapter will be imported under"),
			       PVG_PARAMETER("exclude", PVG_LIST, .metavar = "GLOB",
					     .help = "the trainer's other output, to pass over"),
			       TRANSFER_OUTPUT_PARAMETER),
	.run = export_envelope,
};

static const struct pvg_operation import = {
	.size = sizeof import,
	.name = "export.import",
	.summary = "Verify an envelope against the model, and install its adapter",
	.example = "provgate export import support-v4 envelope.tar.gz",
	.parameters =
		PVG_PARAMETERS(NAME("the new adapter's name, which the envelope was made for"),
			       PVG_PARAMETER("archive", PVG_TEXT, .positional = true, .local = true,
					     .metavar = "ARCHIVE",
					     .help = "the envelope; standard input by default"),
			       MODEL_PARAMETERS),
	.run = export_import,
};

static const struct pvg_operation prepare = {
	.size = sizeof prepare,
	.name = "export.prepare",
	.summary = "Clear what killed writers left among the exports and datasets",
	.hidden = true,
	.run = export_prepare,
};

/* `format` is an argument, since --format chooses how every command prints. */
static const struct pvg_operation upload_dataset = {
	.size = sizeof upload_dataset,
	.name = "export.dataset.upload",
	.summary = "Keep a file of rows under a name",
	.example = "provgate export dataset upload chats chats.jsonl",
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("name", PVG_TEXT, .positional = true, .metavar = "NAME",
			      .help = "the new dataset's name"),
		PVG_PARAMETER("file", PVG_TEXT, .positional = true, .local = true,
			      .metavar = "FILE",
			      .help = "JSON lines or one JSON array; standard input by default"),
		PVG_PARAMETER("format", PVG_TEXT, .positional = true, .metavar = "KIND",
			      .help = "sft_chat (the default), grpo_groups or raw"),
		PVG_PARAMETER("description", PVG_TEXT, .metavar = "TEXT",
			      .help = "what the dataset is"),
		SERVER_ADAPTER_DIR_PARAMETER),
	.run = dataset_upload,
};

static const struct pvg_operation list_datasets = {
	.size = sizeof list_datasets,
	.name = "export.dataset.list",
	.summary = "List the datasets, newest first",
	.example = "provgate export dataset list",
	.parameters = PVG_PARAMETERS(SERVER_ADAPTER_DIR_PARAMETER),
	.formats = PVG_FORMATS({ "text", print_datasets }),
	.run = dataset_list,
};

static const struct pvg_operation show_dataset = {
	.size = sizeof show_dataset,
	.name = "export.dataset.show",
	.summary = "Show a dataset's manifest",
	.example = "provgate export dataset show chats",
	.parameters = PVG_PARAMETERS(NAME("the dataset"), SERVER_ADAPTER_DIR_PARAMETER),
	.run = dataset_show,
};

static const struct pvg_operation delete_dataset = {
	.size = sizeof delete_dataset,
	.name = "export.dataset.delete",
	.summary = "Delete a dataset",
	.example = "provgate export dataset delete chats",
	.parameters = PVG_PARAMETERS(NAME("the dataset"), SERVER_ADAPTER_DIR_PARAMETER),
	.run = dataset_delete,
};

PVG_PLUGIN(.description = "hands training data to HF/TRL, and takes the trained adapter back",
	   .operations = PVG_OPERATIONS(&create_sft, &create_grpo, &list, &show, &download, &delete,
					&envelope, &import, &prepare, &upload_dataset,
					&list_datasets, &show_dataset, &delete_dataset),
	   .routes = export_routes);
