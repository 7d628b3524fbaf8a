/* Users' text in a page. Nothing of theirs gets there by another way. */
#pragma once

#include "base/strings.h"
#include "text/error_rate.h"

/* Safe within an element or a quoted attribute. Invalid bytes become U+FFFD. Control characters,
 * and those that reorder the text after them, are spelled out, as in [U+202E]. A text is cut, with
 * an ellipsis, after some hundreds of characters. */
void html_snippet(Buffer *html, Snippet text);
void html_text(Buffer *html, const char *text);

/* The same as an element, whose direction does not affect its neighbours. */
void html_isolated(Buffer *html, const char *text);

typedef enum Direction { NO_DIRECTION, LEFT_TO_RIGHT, RIGHT_TO_LEFT } Direction;

/* That of most of the letters. A browser goes by the first, which may be a foreign name's. */
Direction direction_of(Snippet text);
/* For a `dir` attribute. */
const char *direction_name(Direction direction);

Snippet snippet_of(const char *text);
