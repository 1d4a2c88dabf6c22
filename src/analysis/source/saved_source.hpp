#pragma once

#include "analysis/diagnosis.hpp"
#include "analysis/source/source_code.hpp"

// source.json, as schemas/source.schema.json describes it. It lies beside a recording, and holds
// for that recording alone.
namespace gpuscope::analysis {

// Beside the diagnosis's recording, if it has one. Throws UsageError.
void save_source(const SourceCode& code, const Diagnosis& diagnosis);

// What the diagnosis points to, of all that is saved beside its recordings.
SourceCode load_saved_source(const Diagnosis& diagnosis);

}  // namespace gpuscope::analysis
