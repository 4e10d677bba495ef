// How the end of a case deals with its gates.
#pragma once

#include "support/suite.h"

void gates_open_all();

/// Forgets the gates. Returns a complaint if one of them gave up, or null.
const char *gates_finish();
