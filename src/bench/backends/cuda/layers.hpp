#pragma once

#include <vector>

#include "bench/backends/cuda/lowering.hpp"

// The candidates for the models' operations.
namespace gpuscope::cuda {

// Throws Unsupported unless `type` is a 16-bit one that the card computes in.
void require_model_type(ElementType type, Target target);

// layers.cpp
std::vector<Kernel> lower(const op::Linear& linear, Target target);
std::vector<Kernel> lower(const op::LayerNormLinear& both, Target target);
std::vector<Kernel> lower(const op::SumRows& sum, Target target);
std::vector<Kernel> lower(const op::BatchNorm& norm, Target target);
std::vector<Kernel> lower(const op::BatchNormGradient& gradient, Target target);
std::vector<Kernel> lower(const op::NormPool& pool, Target target);
std::vector<Kernel> lower(const op::NormPoolGradient& gradient, Target target);
std::vector<Kernel> lower(const op::AveragePool& pool, Target target);
std::vector<Kernel> lower(const op::AveragePoolGradient& gradient, Target target);
std::vector<Kernel> lower(const op::CrossEntropy& loss, Target target);
std::vector<Kernel> lower(const op::Sgd& sgd, Target target);
std::vector<Kernel> lower(const op::RowNorm& norm, Target target);
std::vector<Kernel> lower(const op::RotateAndCache& rotate, Target target);
std::vector<Kernel> lower(const op::SwiGlu& gate, Target target);
std::vector<Kernel> lower(const op::NormedLinear& linear, Target target);
std::vector<Kernel> lower(const op::Embedding& embedding, Target target);
std::vector<Kernel> lower(const op::NextToken& next, Target target);
std::vector<Kernel> lower(const op::Conv& conv, Target target);

// attention.cpp
std::vector<Kernel> lower(const op::Attention& attention, Target target);

}  // namespace gpuscope::cuda
