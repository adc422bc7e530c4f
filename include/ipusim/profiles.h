/* Profiles that were saved in folders: reports, comparisons and budgets. docs/profiles.md describes them.
 * Each `path` is a profile.pop, or a folder that is searched for them at any depth. */
#ifndef IPUSIM_PROFILES_H
#define IPUSIM_PROFILES_H

#include <ipusim/session.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Writes report.html and trace.json beside each profile, and index.html if any is in a subfolder. Prints a
 * summary to `file`. A profile that cannot be read is an error, but does not cost the others their pages. */
IPU_API ipu_status *ipu_profiles_report(const char *path, FILE *file);
/* Prints the totals and the layers that changed. Several profiles are paired by the names of their folders.
 */
IPU_API ipu_status *ipu_profiles_diff(const char *old_path, const char *new_path, FILE *file);
/* As ipu_profile_check_budget, for each of them. */
IPU_API ipu_status *ipu_profiles_check_budget(const char *path, const ipu_options *options);

#ifdef __cplusplus
}
#endif
#endif
