// How the suite itself deals with a case's gates.
#pragma once

#include "support/suite.h"

void gates_open_all();

/// Lets the gates give way, in case they hold a call up, if one `occasion` (not 0) lasts some milliseconds.
void gates_loosen(size_t occasion);
/// Ends that. Returns whether they gave way.
bool gates_tighten();

/// Forgets the gates. Returns a complaint if one of them gave up, or null.
const char *gates_finish();
