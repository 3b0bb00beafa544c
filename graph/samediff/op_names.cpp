#include <array>
#include <cctype>
#include <unordered_map>

#include <tickgraph/graph/samediff/lowerings/lowerings.h>

namespace tickgraph::samediff {
namespace {

struct OpType {
  int number;
  Family family;
  /// `opNum=Name `, for each op. One whose number was later reused has none, and is found by its name.
  std::string_view ops;
  bool gives_float = false;
};

// clang-format off
constexpr std::string_view kComparisons =
    "0=EqualTo 1=GreaterThan 2=LessThan 3=Epsilon 4=GreaterThanOrEqual 5=MatchCondition 6=NotEqualTo "
    "7=And 8=Or 9=Xor 10=Not 11=LessThanOrEqual ";
constexpr std::string_view kIndexReductions =
    "0=IndexMax 1=IndexMin 2=IndexAbsoluteMax 3=IndexAbsoluteMin 4=FirstIndex 5=LastIndex ";
constexpr std::string_view kDistances =
    "0=ManhattanDistance 1=EuclideanDistance 2=CosineSimilarity 3=Dot 4=EqualsWithEps 5=CosineDistance "
    "6=JaccardDistance 7=SimpleHammingDistance ";
constexpr std::string_view kStatistics =
    "0=Variance 1=StandardDeviation ";
constexpr std::string_view kRandom =
    "0=UniformDistribution 1=DropOut 2=DropOutInverted 3=ProbabilisticMerge 4=Linspace 5=Choice "
    "6=GaussianDistribution 7=BernoulliDistribution 8=BinomialDistribution 9=BinomialDistributionEx "
    "10=LogNormalDistribution 11=TruncatedNormalDistribution 12=AlphaDropOut 13=ExponentialDistribution "
    "14=ExponentialDistributionInv 15=PoissonDistribution 16=GammaDistribution ";
constexpr std::string_view kLogic =
    "0=While 10=Scope 20=Conditional 30=Switch 40=Return 50=Expose 60=Merge 70=LoopCond 80=NextIteration "
    "90=Exit 100=Enter ";

constexpr OpType kTypesOfC[] = {
    {0, Family::Transform,
     "1=Sqrt 3=RSqrt ", true},
    {1, Family::Transform,
     "0=Abs 1=Sign 2=Ones 3=Neg 4=Round 5=TimesOneMinus 6=Cube 7=OneMinus 8=Col2Im 9=Im2col 11=Reciprocal "
     "12=Square 13=CompareAndSet 15=Identity 17=Ceiling 18=Floor 19=ClipByValue 20=Reverse 21=Copy "},
    {2, Family::Transform,
     "1=IsInf 2=IsNan 3=IsFinite 4=IsInfOrNan 5=MatchCondition 6=IsPositive 7=Not 8=IsNegative "},
    {3, Family::Transform,
     "0=SoftMax 1=SoftMaxDerivative 2=ScaledTanh 3=Affine 4=TanhDerivative 5=HardTanhDerivative "
     "6=SigmoidDerivative 7=SoftSignDerivative 8=TanDerivative 9=SELUDerivative 10=HardSigmoidDerivative "
     "11=RationalTanhDerivative 12=RectifiedTanhDerivative 13=SwishDerivative 14=ACoshDerivative "
     "15=ASinhDerivative 16=SinhDerivative 17=LogSigmoidDerivative 18=SpecialDerivative 19=Stabilize "
     "20=StabilizeFP16 21=CubeDerivative 22=Cosine 23=Exp 24=Log 25=SetRange 26=Sigmoid 27=Sin 28=SoftPlus "
     "29=Tanh 30=ACos 31=ASin 32=ATan 33=HardTanh 34=SoftSign 35=ELU 36=HardSigmoid 37=RationalTanh "
     "38=RectifiedTanh 39=Sinh 40=Cosh 41=Tan 42=SELU 43=Swish 44=Log1p 45=Erf 46=ACosh 47=ASinh 48=Rint "
     "49=LogSigmoid 50=Erfc 51=Expm1 52=ATanh 53=GELU 54=GELUDerivative 55=PreciseGELU "
     "56=PreciseGELUDerivative 57=Mish 58=MishDerivative =LogSoftMax =ELUDerivative "},
    {4, Family::Transform,
     "0=Assign 1=IsMax "},
    {5, Family::Reduction,
     "0=Mean 1=AMean 2=Norm1 3=Norm2 4=NormMax 5=NormFrobenius 6=NormP 7=SquaredNorm 8=Entropy "
     "9=LogEntropy 10=ShannonEntropy ", true},
    {6, Family::Reduction,
     "0=Sum 1=Max 2=Min 3=Prod 4=ASum 5=AMax 6=AMin "},
    {7, Family::Reduction,
     "0=CountNonZero 1=CountZero 2=MatchCondition "},
    {8, Family::Reduction,
     "0=Any 1=All 2=IsFinite 3=IsInfOrNan 4=IsNan 5=IsInf 6=IsPositive 7=IsNegative "},
    {9, Family::Reduction, kIndexReductions},
    {10, Family::Scalar,
     "0=Add 1=Subtract 2=Multiply 3=Divide 4=ReverseDivide 5=ReverseSubtract 6=Max 7=ELU 8=ELUDerivative "
     "13=Min 14=Copy 15=Mod 16=ReverseMod 17=Remainder 18=FMod 19=TruncateDiv 20=FloorDiv 21=FloorMod "
     "22=SquaredSubtract 23=SafeDivide 24=AMax 25=AMin 26=Atan2 27=LogicalOr 28=LogicalXor 29=LogicalNot "
     "30=LogicalAnd 31=Pow 32=PowDerivative 33=CompareAndSet 34=SXELogitsSmoother 35=LeakyRELU "
     "36=LeakyRELUDerivative 37=ReplaceNans 38=LogX 39=RELU 40=RELU6 41=Step 42=LstmClip 43=TruncateMod "
     "44=SquaredReverseSubtract 45=ReversePow 46=DivideNoNan 47=IGamma 48=IGammac 49=RELUDerivative "},
    {11, Family::Scalar, kComparisons},
    {12, Family::Broadcast,
     "0=Add 1=Subtract 2=Multiply 3=Divide 4=ReverseDivide 5=ReverseSubtract 6=Copy 7=Pow 13=Min 14=Max "
     "15=AMin 16=AMax 17=SquaredSubtract 18=FloorMod 19=FloorDiv 20=ReverseMod 21=SafeDivide 22=Mod "
     "23=TruncateDiv 26=Atan2 27=LogicalOr 28=LogicalXor 29=LogicalNot 30=LogicalAnd 31=DivideNoNan "
     "32=IGamma 33=IGammac 34=PowDerivative "},
    {13, Family::Broadcast, kComparisons},
    {14, Family::Pairwise,
     "0=Add 1=Copy 2=Divide 3=Multiply 4=Pow 5=ReverseSubtract 6=Subtract 7=Max 8=Min 9=Copy 10=Axpy "
     "11=ReverseDivide 12=CompareAndSet 13=CompareAndReplace 14=Remainder 15=FMod 16=Atan2 17=TruncateDiv "
     "18=FloorDiv 19=FloorMod 20=SquaredSubtract 21=ReverseMod 22=SafeDivide 23=Mod 24=RelativeError "
     "25=BinaryRelativeError 26=BinaryMinimumAbsoluteRelativeError 27=LogicalOr 28=LogicalXor "
     "29=LogicalNot 30=LogicalAnd 31=PowDerivative 32=LogPoissonLoss 33=LogPoissonLossFull 34=AMax 35=AMin "
     "36=TruncateMod 37=ReplaceNans 38=DivideNoNan 39=IGamma 40=IGammac "},
    {15, Family::Pairwise, kComparisons},
    {16, Family::Reduction, kDistances},
    {17, Family::Reduction, kStatistics, true},
    {20, Family::Random, kRandom},
    {21, Family::Custom},
    {119, Family::Logic, kLogic},
};

constexpr OpType kTypesOfAAndB[] = {
    {0, Family::Transform,
     "0=Abs 1=Ceiling 2=Cosine 3=Exp 4=Floor 5=Log 6=Neg 7=Pow 8=Round 9=SetRange 10=Sigmoid 11=Sign "
     "12=Sin 13=SoftPlus 14=Sqrt 15=Tanh 16=ACos 17=ASin 18=ATan 19=HardTanh 20=SoftSign 21=ELU "
     "22=ELUDerivative 23=TanhDerivative 24=TimesOneMinus 25=HardTanhDerivative 26=Ones 27=Identity "
     "28=Stabilize 29=SigmoidDerivative 30=SoftSignDerivative 31=LeakyRELU 32=LeakyRELUDerivative 33=RELU "
     "34=Step 35=OneMinus 36=Col2Im 37=Im2col 38=SoftMax 39=SoftMaxDerivative 40=LogSoftMax 41=IsMax "
     "42=SpecialDerivative 43=DropOut 44=DropOutInverted 45=CompareAndSet 46=ReplaceNans 47=StabilizeFP16 "
     "48=Histogram 49=Cube 50=CubeDerivative 51=HardSigmoid 52=HardSigmoidDerivative 53=RationalTanh "
     "54=RationalTanhDerivative 55=LogX 59=Not 61=RectifiedTanh 62=RectifiedTanhDerivative 63=Sinh 64=Cosh "
     "65=Tan 66=TanDerivative 67=SELU 68=SELUDerivative 70=Reverse 71=Pooling2D 72=MatchCondition "
     "73=ClipByValue 74=Swish 75=SwishDerivative 76=RSqrt 77=Log1p 78=Erf 79=IsInf 80=IsNan 81=IsFinite "
     "82=ACosh 83=ACoshDerivative 84=ASinh 85=ASinhDerivative 86=SinhDerivative 87=Rint 88=LogSigmoid "
     "89=LogSigmoidDerivative 90=Erfc 91=Expm1 92=PowDerivative 93=ATanh 94=Reciprocal 95=Square 96=RELU6 "},
    {1, Family::Reduction,
     "0=Mean 1=Sum 3=Max 4=Min 5=Norm1 6=Norm2 7=NormMax 8=Prod 9=StandardDeviation 10=Variance 11=ASum "
     "12=MatchCondition 13=AMax 14=AMin 15=AMean 16=Entropy 17=LogEntropy 18=ShannonEntropy 19=LogSumExp "
     "20=Any 21=All 22=CountNonZero 23=NormFrobenius 24=NormP 25=SquaredNorm 26=CountZero "},
    {2, Family::Reduction, kIndexReductions},
    {3, Family::Scalar,
     "0=Add 1=Subtract 2=Multiply 3=Divide 4=ReverseDivide 5=ReverseSubtract 6=Max 7=LessThan "
     "8=GreaterThan 9=EqualTo 10=LessThanOrEqual 11=NotEqualTo 12=Min 13=Copy 14=Mod 15=ReverseMod "
     "16=GreaterThanOrEqual 17=Remainder 18=FMod 19=TruncateDiv 20=FloorDiv 21=FloorMod 22=SquaredSubtract "
     "23=SafeDivide "},
    {4, Family::Broadcast,
     "0=Add 1=Subtract 2=Multiply 3=Divide 4=ReverseDivide 5=ReverseSubtract 6=Copy 7=EqualTo "
     "8=GreaterThan 9=GreaterThanOrEqual 10=LessThan 11=LessThanOrEqual 12=NotEqualTo 13=Min 14=Max "
     "15=AMin 16=AMax 17=SquaredSubtract 18=FloorMod 19=FloorDiv 20=ReverseMod 21=SafeDivide 22=Mod "
     "23=TruncateDiv "},
    {5, Family::Pairwise,
     "0=Add 1=Copy 2=Divide 3=EqualTo 4=GreaterThan 5=LessThan 6=Multiply 7=Pow 8=ReverseSubtract "
     "9=Subtract 10=Epsilon 11=GreaterThanOrEqual 12=LessThanOrEqual 13=Max 14=Min 15=NotEqualTo 16=Copy "
     "17=Axpy 18=ReverseDivide 19=TruncateDiv 20=FloorDiv 21=FloorMod 22=SquaredSubtract 23=ReverseMod "
     "24=SafeDivide 25=Mod 26=RelativeError 27=BinaryRelativeError 28=BinaryMinimumAbsoluteRelativeError "
     "45=CompareAndSet 46=CompareAndReplace 56=And 57=Or 58=Xor 59=Remainder 60=FMod 69=Atan2 "
     "92=PowDerivative 93=LogPoissonLoss 94=LogPoissonLossFull "},
    {6, Family::Reduction, kDistances},
    {7, Family::Reduction, kStatistics},
    {10, Family::Random, kRandom},
    {11, Family::Custom},
    {119, Family::Logic, kLogic},
};
// clang-format on

/// Java's spellings of one op differ in case and in affixes, as `old_softmax` and `reduce_sum` do.
std::string essence(std::string_view name) {
  std::string result;
  for (const auto part : std::views::split(name, '_')) {
    const std::string_view word(part.begin(), part.end());
    if (word == "old" || word == "reduce" || word == "scalar" || word == "broadcast") continue;
    for (const unsigned char letter : word) result += static_cast<char>(std::tolower(letter));
  }
  return result == "lte" || result == "oldlte" ? "lessthanorequal" : result;
}

/// Some numbers changed their meaning during 2019, so the name decides if it is one of the list.
std::string_view find_listed(std::string_view ops, int64_t number, std::string_view name) {
  const std::string wanted = essence(name);
  const std::string prefix = text(number, '=');
  std::string_view numbered;
  for (const auto part : std::views::split(ops, ' ')) {
    const std::string_view entry(part.begin(), part.end());
    const std::string_view listed = entry.substr(entry.find('=') + 1);
    if (!wanted.empty() && listed.size() == wanted.size() && essence(listed) == wanted) return listed;
    if (entry.starts_with(prefix)) numbered = listed;
  }
  return numbered;
}

std::string_view find_custom(int64_t hash, std::string_view name) {
  static const std::unordered_map<int64_t, std::string_view> by_hash = [] {
    std::unordered_map<int64_t, std::string_view> names;
    for (const std::string_view known : custom_op_names()) names[op_hash(known)] = known;
    return names;
  }();
  constexpr std::pair<std::string_view, std::string_view> kAliases[] = {
      {"mmul", "matmul"},
      {"stridedslice", "strided_slice"},
      {"tensorarrayv3", "create_list"},
      {"tensorarraywritev3", "write_list"},
      {"tensorarrayreadv3", "read_list"},
      {"tensorarrayscatterv3", "scatter_list"},
      {"tensorarraygatherv3", "gather_list"},
      {"tensorarraysplitv3", "split_list"},
      {"tensorarraysizev3", "size_list"},
      {"tensorarrayconcatv3", "stack_list"},
  };
  if (const auto found = by_hash.find(hash); found != by_hash.end()) return found->second;
  for (const auto& [alias, canonical] : kAliases) {
    if (alias == name) return canonical;
  }
  return name;
}

}  // namespace

int64_t op_hash(std::string_view name) {
  static constexpr std::array<uint64_t, 256> kTable = [] {
    std::array<uint64_t, 256> table{};
    uint64_t state = 0x544B2FBACAAF1684;
    for (uint64_t& entry : table) {
      for (int round = 0; round < 31; ++round) {
        state ^= state >> 7;
        state ^= state << 11;
        state ^= state >> 10;
      }
      entry = state;
    }
    return table;
  }();
  constexpr uint64_t kMultiplier = 7664345821815920749;
  uint64_t hash = 0xBB40E64DA205B064;
  for (const unsigned char letter : name)
    hash = (hash * kMultiplier ^ kTable[letter]) * kMultiplier ^ kTable[0];
  return static_cast<int64_t>(hash);
}

OpName identify_op(bool floats_only, int type, int64_t number, const std::string& name) {
  const std::span<const OpType> types = floats_only ? std::span<const OpType>(kTypesOfAAndB) : kTypesOfC;
  if (const auto found = std::ranges::find(types, type, &OpType::number); found != types.end()) {
    const std::string_view known =
        found->family == Family::Custom ? find_custom(number, name) : find_listed(found->ops, number, name);
    if (!known.empty()) return {found->family, std::string(known), found->gives_float};
  }
  return {Family::Other, name.empty() ? text("op ", number, " of type ", type) : name};
}

}  // namespace tickgraph::samediff
