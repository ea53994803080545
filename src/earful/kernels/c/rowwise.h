// Shares out an operation that computes each row of its result on its own.
#pragma once

#include "kernels.h"

typedef void RowWork(const void *arguments, Size row);

// Always true, so that an operation can end with it.
bool for_each_row(Team *team, RowWork *work, const void *arguments, Size rows);
