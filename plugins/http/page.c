/* Serves the files of page/, which the build has made into strings. */
#include "page.h"

#include <string.h>

extern const unsigned char page_index_html[], page_style_css[], page_icon_svg[], page_app_js[],
	page_api_js[], page_dom_js[], page_slots_js[], page_report_js[], page_release_js[],
	page_graph_js[];

#define SCRIPT "text/javascript; charset=utf-8"

static const struct file {
	const char *path, *media_type;
	const unsigned char *text;
} files[] = {
	{ "/", "text/html; charset=utf-8", page_index_html },
	{ "/page/style.css", "text/css; charset=utf-8", page_style_css },
	{ "/page/icon.svg", "image/svg+xml", page_icon_svg },
	{ "/page/app.js", SCRIPT, page_app_js },
	{ "/page/api.js", SCRIPT, page_api_js },
	{ "/page/dom.js", SCRIPT, page_dom_js },
	{ "/page/slots.js", SCRIPT, page_slots_js },
	{ "/page/report.js", SCRIPT, page_report_js },
	{ "/page/release.js", SCRIPT, page_release_js },
	{ "/page/graph.js", SCRIPT, page_graph_js },
};

/* With Trusted Types and no policy for them, the browser refuses to parse any string as markup. */
static const char security_policy[] =
	"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
	"require-trusted-types-for 'script'; trusted-types 'none'";

static const struct file *find(const char *path)
{
	for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
		if (strcmp(files[i].path, path) == 0)
			return &files[i];
	return NULL;
}

bool page_has(const char *path)
{
	return find(path) != NULL;
}

reply *page_reply(const char *path)
{
	const struct file *file = find(path);
	reply *self = reply_text(file->media_type, (const char *)file->text);

	reply_add_header(self, "Content-Security-Policy", security_policy);
	reply_add_header(self, "Referrer-Policy", "no-referrer");
	reply_add_header(self, "Cache-Control", "no-cache");
	return self;
}
