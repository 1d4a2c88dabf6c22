#pragma once

#include <vector>

#include "bench/backends/backend.hpp"

namespace gpuscope::cpu {

// Our own loops, in streaming.cpp.
std::vector<Kernel> lower(const op::Copy& copy);
std::vector<Kernel> lower(const op::Add& add);
std::vector<Kernel> lower(const op::Sum& sum);
std::vector<Kernel> lower(const op::CountDifferent& count);
std::vector<Kernel> lower(const op::WeightedDistance& distance);

// In dgemm.cpp.
std::vector<Kernel> fp64_kernels(const op::Gemm& gemm);

// Through oneDNN, in onednn.cpp.
std::vector<Kernel> lower(const op::NormGelu& norm);
std::vector<Kernel> lower(const op::Gemm& gemm, Backend& backend);

// The models' layers, by file: linear, convolution, normalization, pooling, training, attention
// and decoder.
std::vector<Kernel> lower(const op::Linear& linear);
std::vector<Kernel> lower(const op::LayerNormLinear& both, Backend& backend);

std::vector<Kernel> lower(const op::Conv& conv, Backend& backend);

std::vector<Kernel> lower(const op::BatchNorm& norm);
std::vector<Kernel> lower(const op::BatchNormGradient& gradient);
std::vector<Kernel> lower(const op::RowNorm& norm);

std::vector<Kernel> lower(const op::NormPool& pool, Backend& backend);
std::vector<Kernel> lower(const op::NormPoolGradient& gradient);
std::vector<Kernel> lower(const op::AveragePool& pool);
std::vector<Kernel> lower(const op::AveragePoolGradient& gradient);

std::vector<Kernel> lower(const op::SumRows& sum);
std::vector<Kernel> lower(const op::CrossEntropy& loss);
std::vector<Kernel> lower(const op::Sgd& sgd);

std::vector<Kernel> lower(const op::Attention& attention, Backend& backend);

std::vector<Kernel> lower(const op::RotateAndCache& rotate);
std::vector<Kernel> lower(const op::SwiGlu& gate);
std::vector<Kernel> lower(const op::NormedLinear& linear, Backend& backend);
std::vector<Kernel> lower(const op::Embedding& embedding);
std::vector<Kernel> lower(const op::NextToken& next);

std::string onednn_version();

}  // namespace gpuscope::cpu
