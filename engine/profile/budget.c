#include "engine/profile/budget.h"

#include "engine/profile/saved.h"
#include "engine/profile/wording.h"

static void append_excess(ipu_text *text, const char *subject, const char *unit, int64_t spent,
                          int64_t limit) {
    if (limit && spent > limit)
        ipu_text_append(text, "%s%s %s %s, which is %s over the budget of %s", text->length ? "; " : "",
                        subject, ipu_grouped(spent).chars, unit, ipu_grouped(spent - limit).chars,
                        ipu_grouped(limit).chars);
}

/* Releases `text`. */
static ipu_status *verdict(ipu_text *text) {
    ipu_status *status = text->failed   ? ipu_no_memory()
                         : text->length ? ipu_error(IPU_OVER_BUDGET, "%s", text->chars)
                                        : NULL;
    ipu_text_release(text);
    return status;
}

ipu_status *ipu_check_spending(ipu_spending spent, bool is_modelled, ipu_spending budget) {
    if (!is_modelled && (budget.cycles || budget.tile_bytes))
        return ipu_error(IPU_INVALID,
                         "a budget needs the device sim, since no other counts cycles and tile memory");
    ipu_text text = {0};
    append_excess(&text, "a run takes", "cycles", spent.cycles, budget.cycles);
    append_excess(&text, "the fullest tile needs", "bytes", spent.tile_bytes, budget.tile_bytes);
    return verdict(&text);
}

static ipu_status *list_excesses(ipu_arena *arena, const char *path, ipu_spending budget, ipu_text *text) {
    ipu_found found;
    IPU_TRY(ipu_find_profiles(arena, path, &found));
    for (size_t i = 0; i < found.profiles.count; i++) {
        ipu_saved saved;
        ipu_saved_open(found.profiles.items[i].file, &saved);
        IPU_TRY(ipu_saved_close(&saved));
        ipu_status *status =
            ipu_check_spending((ipu_spending){saved.cycles, saved.max_tile_bytes}, saved.is_modelled, budget);
        status = ipu_annotate(status, "%s", ipu_as_printable(arena, found.profiles.items[i].folder));
        if (status && ipu_status_code(status) != IPU_OVER_BUDGET)
            return status;
        if (status)
            ipu_text_append(text, "%s%s", text->length ? "\n" : "", ipu_status_message(status));
        ipu_status_free(status);
    }
    return NULL;
}

ipu_status *ipu_check_saved_spending(const char *path, ipu_spending budget) {
    if (!budget.cycles && !budget.tile_bytes)
        return NULL;
    ipu_arena arena = {0};
    ipu_text text = {0};
    ipu_status *status = list_excesses(&arena, path, budget, &text);
    ipu_arena_release(&arena);
    if (!status)
        return verdict(&text);
    ipu_text_release(&text);
    return status;
}
