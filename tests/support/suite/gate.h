// How the suite itself deals with a case's gates.
#pragma once

#include "support/suite.h"

void gates_open_all();

/// While this is set, closed gates open after some milliseconds, in case they hold a call up.
void gates_let_give_way(bool may);
bool gates_gave_way();

/// Forgets the gates. Returns a complaint if one of them gave up, or null.
const char *gates_finish();
