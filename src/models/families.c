/* Reads the table twice, to declare each family and to list it. */
#include "models/model.h"

#define FAMILY(name) extern const Family name;
#include "models/families.def"
#undef FAMILY

const Family *const FAMILIES[] = {
#define FAMILY(name) &(name),
#include "models/families.def"
};
const size_t FAMILY_COUNT = COUNT_OF(FAMILIES);
