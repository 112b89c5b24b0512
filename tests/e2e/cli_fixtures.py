"""Finding the program's commands, and checking that a command line parses without running it."""

import shlex


def offered(gate, *words):
    return gate.run("__complete", *words).out.split()


def commands(gate, *words):
    """Every command below `words`, each as a tuple of words."""
    below = offered(gate, *words, "")
    return [command for word in below for command in commands(gate, *words, word)] or [words]


def arguments_of(line):
    """The arguments of each call of provgate in a line of shell."""
    lexer = shlex.shlex(line.replace('"$(', "(").replace(')"', ")"), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    calls = [[]]
    for word in lexer:
        if set(word) <= set("();<>|&"):
            calls.append([])
        else:
            calls[-1].append(word)
    return [call[1:] for call in calls if call[:1] == ["provgate"]]


def assert_parses(gate, arguments):
    """The format is looked up after the arguments are parsed, and before anything is run."""
    if "--format" in arguments:
        at = arguments.index("--format")
        assert arguments[at + 1] in offered(gate, *arguments[:at + 1], "")
        arguments = arguments[:at] + arguments[at + 2:]
    assert "unknown format `none`" in gate.run("--format", "none", *arguments, status=2).text, arguments
