/* Tells a pickle from other bytes by following its stack, marks and memo.
 *
 * Raw weights and word lists often start with a few valid opcodes. So after a protocol header it
 * takes an import or a balanced STOP; without one, an import that is called, or a balanced STOP as
 * the last byte. */
#include "pickle-walk.h"

#include <provgate/formats/pickle.h>

#define STACK_KEPT 1024 /* of a deeper stack, only the top is remembered */
#define MAX_MEMO (4 << 20)
#define MAX_WORD 256
#define MAX_WORDS_SIZE (4 << 20)

/* What is known of a value. FIRST_WORD + n is a string that could name an import, and whose text
 * is at offset n of the words. */
enum { UNSET, OTHER, TUPLE, IMPORT, STRING, LOST_STRING, FIRST_WORD };

enum argument {
	INVALID,
	NOTHING,
	FIXED,	 /* of @width bytes */
	COUNTED, /* by a number of @width bytes */
	LINE,
};

enum action {
	PUSH,	    /* pops @pops values, then pushes @result unless that is UNSET */
	PUSH_TEXT,  /* the argument, as a string */
	CLOSE_MARK, /* pops to the mark, needs @pops values below it, and pushes as PUSH does */
	CHANGE,	    /* pops @pops values into the one below them */
	CALL,	    /* pops a callable and @pops - 1 arguments */
	SPECIAL,
};

static const struct opcode {
	uint8_t argument, width, action, pops, result;
} opcodes[256] = {
	['I'] = { LINE, 0, PUSH, 0, OTHER },
	['L'] = { LINE, 0, PUSH, 0, OTHER },
	['F'] = { LINE, 0, PUSH, 0, OTHER },
	['P'] = { LINE, 0, PUSH, 0, OTHER },
	['S'] = { LINE, 0, PUSH_TEXT },
	['V'] = { LINE, 0, PUSH_TEXT },
	['g'] = { LINE, 0, SPECIAL },
	['p'] = { LINE, 0, SPECIAL },
	['c'] = { LINE, 0, SPECIAL },
	['i'] = { LINE, 0, SPECIAL },
	['K'] = { FIXED, 1, PUSH, 0, OTHER },
	['M'] = { FIXED, 2, PUSH, 0, OTHER },
	['J'] = { FIXED, 4, PUSH, 0, OTHER },
	['G'] = { FIXED, 8, PUSH, 0, OTHER },
	['h'] = { FIXED, 1, SPECIAL },
	['j'] = { FIXED, 4, SPECIAL },
	['q'] = { FIXED, 1, SPECIAL },
	['r'] = { FIXED, 4, SPECIAL },
	[0x80] = { FIXED, 1, SPECIAL },
	[0x95] = { FIXED, 8, PUSH },
	[0x82] = { FIXED, 1, SPECIAL },
	[0x83] = { FIXED, 2, SPECIAL },
	[0x84] = { FIXED, 4, SPECIAL },
	['U'] = { COUNTED, 1, PUSH_TEXT },
	['T'] = { COUNTED, 4, PUSH_TEXT },
	[0x8c] = { COUNTED, 1, PUSH_TEXT },
	['X'] = { COUNTED, 4, PUSH_TEXT },
	[0x8d] = { COUNTED, 8, PUSH_TEXT },
	['C'] = { COUNTED, 1, PUSH, 0, OTHER },
	['B'] = { COUNTED, 4, PUSH, 0, OTHER },
	[0x8e] = { COUNTED, 8, PUSH, 0, OTHER },
	[0x96] = { COUNTED, 8, PUSH, 0, OTHER },
	[0x8a] = { COUNTED, 1, PUSH, 0, OTHER },
	[0x8b] = { COUNTED, 4, PUSH, 0, OTHER },
	['N'] = { NOTHING, 0, PUSH, 0, OTHER },
	[']'] = { NOTHING, 0, PUSH, 0, OTHER },
	['}'] = { NOTHING, 0, PUSH, 0, OTHER },
	[0x88] = { NOTHING, 0, PUSH, 0, OTHER },
	[0x89] = { NOTHING, 0, PUSH, 0, OTHER },
	[0x8f] = { NOTHING, 0, PUSH, 0, OTHER },
	[0x97] = { NOTHING, 0, PUSH, 0, OTHER },
	[0x98] = { NOTHING, 0, PUSH, 1, OTHER },
	['Q'] = { NOTHING, 0, PUSH, 1, OTHER },
	[')'] = { NOTHING, 0, PUSH, 0, TUPLE },
	[0x85] = { NOTHING, 0, PUSH, 1, TUPLE },
	[0x86] = { NOTHING, 0, PUSH, 2, TUPLE },
	[0x87] = { NOTHING, 0, PUSH, 3, TUPLE },
	['t'] = { NOTHING, 0, CLOSE_MARK, 0, TUPLE },
	['l'] = { NOTHING, 0, CLOSE_MARK, 0, OTHER },
	['d'] = { NOTHING, 0, CLOSE_MARK, 0, OTHER },
	[0x91] = { NOTHING, 0, CLOSE_MARK, 0, OTHER },
	['1'] = { NOTHING, 0, CLOSE_MARK },
	['e'] = { NOTHING, 0, CLOSE_MARK, 1 },
	['u'] = { NOTHING, 0, CLOSE_MARK, 1 },
	[0x90] = { NOTHING, 0, CLOSE_MARK, 1 },
	['a'] = { NOTHING, 0, CHANGE, 1 },
	['b'] = { NOTHING, 0, CHANGE, 1 },
	['s'] = { NOTHING, 0, CHANGE, 2 },
	['R'] = { NOTHING, 0, CALL, 2 },
	[0x81] = { NOTHING, 0, CALL, 2 },
	[0x92] = { NOTHING, 0, CALL, 3 },
	['o'] = { NOTHING, 0, SPECIAL },
	['('] = { NOTHING, 0, SPECIAL },
	['0'] = { NOTHING, 0, SPECIAL },
	['2'] = { NOTHING, 0, SPECIAL },
	[0x93] = { NOTHING, 0, SPECIAL },
	[0x94] = { NOTHING, 0, SPECIAL },
	['.'] = { NOTHING, 0, SPECIAL },
};

typedef struct machine {
	struct pickle_walks *walks;
	cursor *in;
	uint64_t beyond;

	uint32_t stack[STACK_KEPT]; /* the value at depth n is at n % STACK_KEPT */
	uint32_t depth, known_from; /* values below @known_from were overwritten */
	GArray *marks, *memo;	    /* uint32_t: depths, and values by their index */
	uint64_t memo_count;
	GString *words;
	GPtrArray *imports;

	/* The present argument. Of a long text only the start is kept. */
	uint64_t number, length;
	char text[MAX_WORD + 1];

	uint64_t steps;
	bool imported, called, stopped, ran_out, past_limit, incomplete, new_protocol;
} machine;

static void machine_clear(machine *self)
{
	g_array_unref(self->marks);
	g_array_unref(self->memo);
	g_string_free(self->words, true);
	g_ptr_array_unref(self->imports);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(machine, machine_clear)

/* The functions that return bool give false where the walk cannot go on. */

static bool run_out(machine *self, uint64_t needed)
{
	self->ran_out = needed - cursor_left(self->in) <= self->beyond;
	return false;
}

static bool spend(machine *self, uint64_t bytes)
{
	self->walks->walked += bytes;
	self->past_limit = self->walks->walked > PVG_PICKLE_MAX_WALK;
	return !self->past_limit;
}

/* Whether a line of the opcode @code that starts with @first can be longer than a word. */
static bool may_be_long(uint8_t code, char first)
{
	if (code == 'S')
		return first == '\'' || first == '"';
	if (code == 'I' || code == 'L')
		return first && strchr("+- \t" G_CSET_DIGITS, first);
	return code == 'V' || code == 'P';
}

static bool read_line(machine *self, uint8_t code)
{
	for (self->length = 0;; self->length++) {
		const uint8_t *byte = cursor_take(self->in, 1);

		if (!byte)
			return run_out(self, 1);
		if (*byte == '\n')
			break;
		if (!spend(self, 1))
			return false;
		if (self->length < MAX_WORD)
			self->text[self->length] = (char)*byte;
		else if (self->length == MAX_WORD && !may_be_long(code, *self->text))
			return false;
	}
	self->text[MIN(self->length, MAX_WORD)] = '\0';
	return true;
}

static bool read_argument(machine *self, uint8_t code)
{
	const struct opcode *opcode = &opcodes[code];

	if (opcode->argument == NOTHING)
		return true;
	if (opcode->argument == LINE)
		return read_line(self, code);
	if (!cursor_number(&self->number, self->in, opcode->width))
		return run_out(self, opcode->width);
	if (opcode->argument == FIXED)
		return true;

	self->length = self->number;
	if (self->length > cursor_left(self->in))
		return run_out(self, self->length);
	if (opcode->action != PUSH_TEXT || self->length > MAX_WORD)
		return cursor_skip(self->in, self->length);
	const uint8_t *bytes = cursor_take(self->in, self->length);
	if (!bytes)
		return false;
	memcpy(self->text, bytes, self->length);
	self->text[self->length] = '\0';
	return true;
}

/* As lenient as Python's own conversions, which allow white space, signs and other bases. */
static bool line_is_valid(machine *self, uint8_t code)
{
	char *text = self->text, *end = NULL;

	if (self->length > MAX_WORD)
		return true;
	switch (code) {
	case 'I':
	case 'L':
	case 'g':
	case 'p':
		self->number = g_ascii_strtoull(text, &end, strchr("gp", code) ? 10 : 16);
		return end != text && strpbrk(text, G_CSET_DIGITS) &&
		       strspn(end, "L_o \t\r" G_CSET_DIGITS) == strlen(end);
	case 'F':
		g_ascii_strtod(text, &end);
		return end != text && !*end;
	case 'S':
		if (self->length < 2 || !(*text == '\'' || *text == '"') ||
		    text[self->length - 1] != *text)
			return false;
		self->length -= 2;
		memmove(text, text + 1, self->length);
		text[self->length] = '\0';
		return true;
	default:
		return true;
	}
}

static bool text_is_dotted_name(const machine *self)
{
	bool starts_part = true;

	if (self->length > MAX_WORD)
		return false;
	for (size_t i = 0; i < self->length; i++) {
		const char c = self->text[i];

		if (!(g_ascii_isalpha(c) || c == '_') &&
		    (starts_part || !(g_ascii_isdigit(c) || c == '.')))
			return false;
		starts_part = c == '.';
	}
	return !starts_part;
}

static bool push(machine *self, uint32_t value)
{
	self->known_from = MIN(self->known_from, self->depth);
	self->stack[self->depth++ % STACK_KEPT] = value;
	if (self->depth - self->known_from > STACK_KEPT)
		self->known_from++;
	return true;
}

/* A value that was overwritten could be anything, and is given as UNSET. */
static uint32_t value_at(const machine *self, uint32_t depth)
{
	return depth < self->known_from ? UNSET : self->stack[depth % STACK_KEPT];
}

static uint32_t top(const machine *self, uint32_t below)
{
	return value_at(self, self->depth - 1 - below);
}

static uint32_t last_mark(const machine *self)
{
	return self->marks->len ? g_array_index(self->marks, uint32_t, self->marks->len - 1) : 0;
}

static bool has(const machine *self, uint32_t count)
{
	return self->depth - last_mark(self) >= count;
}

static bool pop(machine *self, uint32_t count)
{
	if (!has(self, count))
		return false;
	self->depth -= count;
	return true;
}

static bool close_mark(machine *self)
{
	if (!self->marks->len)
		return false;
	self->depth = last_mark(self);
	g_array_set_size(self->marks, self->marks->len - 1);
	return true;
}

static bool push_text(machine *self, uint8_t code)
{
	const size_t offset = self->words->len;

	if (!text_is_dotted_name(self)) {
		const bool escaped = (code == 'S' || code == 'V') && strchr(self->text, '\\');
		const bool foreign = self->length <= MAX_WORD && !g_str_is_ascii(self->text);

		return push(self, escaped || foreign ? LOST_STRING : STRING);
	}
	if (offset > MAX_WORDS_SIZE)
		return push(self, LOST_STRING);
	g_string_append_len(self->words, self->text, (gssize)self->length + 1);
	return push(self, FIRST_WORD + (uint32_t)offset);
}

/* Takes @name over. NULL stands for a name that is not known. */
static void note_import(machine *self, char *name)
{
	g_autofree char *owned = name ? name : g_strdup(PVG_PICKLE_UNKNOWN_IMPORT);

	self->incomplete |= !name;
	for (guint i = self->imports->len; i > 0; i--)
		if (g_str_equal(self->imports->pdata[i - 1], owned))
			return;
	spend(self, self->imports->len);
	if (self->imports->len < PVG_PICKLE_MAX_IMPORTS)
		g_ptr_array_add(self->imports, pvg_steal(&owned));
	else
		self->incomplete = true;
}

static bool import_from_lines(machine *self)
{
	if (!text_is_dotted_name(self))
		return false;
	g_autofree char *module = g_strdup(self->text);
	if (!read_line(self, 'c') || !text_is_dotted_name(self))
		return false;
	note_import(self, g_strconcat(module, ".", self->text, NULL));
	self->imported = true;
	return true;
}

static bool import_from_stack(machine *self)
{
	if (!has(self, 2))
		return false;
	const uint32_t module = top(self, 1), name = top(self, 0);
	/* Once something has been called, any value may be a string that the call made. */
	for (const uint32_t *value = (const uint32_t[]){ module, name }, *end = value + 2;
	     value < end; value++)
		if (*value != UNSET && *value < LOST_STRING && !self->called)
			return false;
	if (module >= FIRST_WORD && name >= FIRST_WORD)
		note_import(self, g_strconcat(self->words->str + module - FIRST_WORD, ".",
					      self->words->str + name - FIRST_WORD, NULL));
	else
		note_import(self, NULL);
	self->imported = true;
	return pop(self, 2) && push(self, IMPORT);
}

static bool remember(machine *self, uint64_t index)
{
	if (!has(self, 1))
		return false;
	if (index >= MAX_MEMO) {
		self->memo_count++;
		return true;
	}
	if (index >= self->memo->len) {
		/* A high index costs as much as the opcodes that would have led up to it. */
		if (!spend(self, index - self->memo->len))
			return false;
		g_array_set_size(self->memo, (guint)index + 1);
	}
	uint32_t *slot = &g_array_index(self->memo, uint32_t, index);
	self->memo_count += !*slot;
	*slot = top(self, 0) + 1;
	return true;
}

static bool recall(machine *self, uint64_t index)
{
	if (index >= MAX_MEMO)
		return self->memo_count && push(self, UNSET);
	const uint32_t slot =
		index < self->memo->len ? g_array_index(self->memo, uint32_t, index) : 0;
	return slot && push(self, slot - 1);
}

static void note_call(machine *self, uint32_t callable)
{
	self->called |= callable == IMPORT || (callable == UNSET && self->imported);
}

static bool call(machine *self, uint32_t operands)
{
	if (!has(self, operands))
		return false;
	const uint32_t arguments = top(self, operands - 2);
	if (arguments != TUPLE && arguments != UNSET && !self->called)
		return false;
	note_call(self, top(self, operands - 1));
	return pop(self, operands) && push(self, OTHER);
}

static bool do_special(machine *self, uint8_t code)
{
	switch (code) {
	case 0x80: /* PROTO */
		self->new_protocol |= self->number > 3;
		return self->number <= 5;
	case '(': /* MARK */
		self->past_limit = self->marks->len == PVG_PICKLE_MAX_MARKS;
		g_array_append_val(self->marks, self->depth);
		return !self->past_limit;
	case '0': /* POP, which takes a mark if that is on top */
		return pop(self, 1) || close_mark(self);
	case '2': /* DUP */
		return has(self, 1) && push(self, top(self, 0));
	case 'g':
	case 'h':
	case 'j': /* GET */
		return recall(self, self->number);
	case 'p':
	case 'q':
	case 'r': /* PUT */
		return remember(self, self->number);
	case 0x94: /* MEMOIZE */
		return remember(self, self->memo_count);
	case 'c': /* GLOBAL */
		return import_from_lines(self) && push(self, IMPORT);
	case 0x93: /* STACK_GLOBAL */
		return import_from_stack(self);
	case 'i': /* INST */
		if (!close_mark(self) || !import_from_lines(self))
			return false;
		self->called = true;
		return push(self, OTHER);
	case 'o': /* OBJ */
		if (!self->marks->len || !has(self, 1))
			return false;
		note_call(self, value_at(self, last_mark(self)));
		return close_mark(self) && push(self, OTHER);
	case '.': /* STOP */
		self->stopped = self->depth == 1 && !self->marks->len;
		return false;
	default: /* EXT: a number that the loading program has registered for some import */
		note_import(self, NULL);
		return push(self, OTHER);
	}
}

static bool step(machine *self)
{
	const uint8_t *byte = cursor_take(self->in, 1);
	if (!byte)
		return run_out(self, 1);
	const uint8_t code = *byte;
	const struct opcode *opcode = &opcodes[code];

	self->steps++;
	/* Of protocol 3, torch's restricted loader lacks only these, for bytes. */
	self->new_protocol |= code == 'B' || code == 'C';
	if (opcode->argument == INVALID || !spend(self, 1 + opcode->width) ||
	    !read_argument(self, code))
		return false;
	if (opcode->argument == LINE && !line_is_valid(self, code))
		return false;
	switch (opcode->action) {
	case PUSH:
		return pop(self, opcode->pops) && (!opcode->result || push(self, opcode->result));
	case PUSH_TEXT:
		return push_text(self, code);
	case CLOSE_MARK:
		return close_mark(self) && has(self, opcode->pops) &&
		       (!opcode->result || push(self, opcode->result));
	case CHANGE:
		return pop(self, opcode->pops) && has(self, 1);
	case CALL:
		return call(self, opcode->pops);
	default:
		return do_special(self, code);
	}
}

bool pickle_has_header(cursor *in)
{
	const uint8_t *start = cursor_peek(in, 2);

	return start && start[0] == 0x80 && start[1] >= 2 && start[1] <= 5;
}

static void keep_imports(const machine *self)
{
	struct pickle_walks *walks = self->walks;

	for (guint i = 0; walks->imports && i < self->imports->len; i++) {
		if (g_tree_nnodes(walks->imports) < PVG_PICKLE_MAX_IMPORTS)
			g_tree_insert(walks->imports, g_strdup(self->imports->pdata[i]), NULL);
		else
			walks->incomplete = true;
	}
	walks->incomplete |= self->incomplete || !self->stopped;
	walks->new_protocol |= self->new_protocol;
}

enum pickle_verdict pickle_walk(struct pickle_walks *walks, cursor *in, uint64_t beyond,
				bool expected)
{
	const uint8_t *first = cursor_peek(in, 1);
	if (!expected && first && opcodes[*first].argument == INVALID)
		return PICKLE_NONE;

	const bool header = pickle_has_header(in);
	g_auto(machine) self = {
		.walks = walks,
		.in = in,
		.beyond = beyond,
		.marks = g_array_new(false, false, sizeof(uint32_t)),
		.memo = g_array_new(false, true, sizeof(uint32_t)),
		.words = g_string_new(NULL),
		.imports = g_ptr_array_new_with_free_func(g_free),
	};
	while (step(&self))
		continue;

	bool found = expected || self.called || self.past_limit;
	if (header)
		found |= self.imported || self.stopped;
	else
		found |= self.stopped && self.steps >= 3 && !cursor_left(in) && !beyond;
	if (!found)
		return self.ran_out ? PICKLE_UNDECIDED : PICKLE_NONE;
	keep_imports(&self);
	return self.stopped ? PICKLE_WHOLE : PICKLE_PARTIAL;
}
