#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <initializer_list>
#include <string>
#include <utility>

#include "analysis/source/masking.hpp"

namespace gpuscope::analysis::source {
namespace {

void expect_masks(Language language,
                  std::initializer_list<std::pair<std::string_view, std::string_view>> cases) {
  for (const auto& [code, shown] : cases) {
    EXPECT_EQ(masked(code, language), shown);
  }
}

TEST(SourceMasking, HidesWhatIsGivenToASecretsName) {
  expect_masks(
      Language::python,
      {{R"(password = "open sesame")", R"(password = "***")"},
       {R"(self.apiKey: str = 'abc')", R"(self.apiKey: str = '***')"},
       {R"(load("gpt2", token="abc", device="cuda"))",
        R"(load("gpt2", token="***", device="cuda"))"},
       {R"({"db_pass": "abc", "user": "me"})", R"({"db_pass": "***", "user": "me"})"},
       {R"(os.environ["HF_TOKEN"] = "abc")", R"(os.environ["HF_TOKEN"] = "***")"},
       {R"(x = os.getenv("WANDB_KEY", "abc"))", R"(x = os.getenv("WANDB_KEY", "***"))"},
       {R"(x = env.get("HF_TOKEN") or "abc")", R"(x = env.get("HF_TOKEN") or "***")"},
       {R"(token = os.getenv("T", "abc"))", R"(token = os.getenv("T", "***"))"},
       {R"(add("--token", type=str, default="abc"))", R"(add("--token", type=str, default="***"))"},
       {R"(run(["db", "--password", "abc"]))", R"(run(["db", "--password", "***"]))"},
       {R"(password, user = "abc", name)", R"(password, user = "***", name)"},
       {R"(if password == "abc": go("on"))", R"(if password == "***": go("on"))"},
       {R"(secret = f"abc{n}")", R"(secret = f"***")"},
       {"secret = (\n  'abc'\n  'def'\n)\nx = 'y'", "secret = (\n  '***'\n  '***'\n)\nx = 'y'"},
       {"secret = '''abc\n  def'''", "secret = '''***\n  ***'''"},
       {"pin = 4821", "pin = ***"},
       {R"(get(url, auth=("me", "abc")))", R"(get(url, auth=("***", "***")))"},
       {R"(wandb.login("abc"); go("on"))", R"(wandb.login("***"); go("on"))"},
       {R"(connect("db", "me", "abc", port=5432))", R"(connect("***", "***", "***", port=5432))"}});
}

TEST(SourceMasking, HidesLoginsInCommands) {
  expect_masks(Language::python,
               {{R"(run("curl -u me:abc x"))", R"(run("curl -u *** x"))"},
                {R"(run("mysql -pabc db"))", R"(run("mysql -p*** db"))"},
                {R"(run("sshpass -p abc ssh x"))", R"(run("sshpass -p *** ssh x"))"},
                {R"(run("mkdir -p out"))", R"(run("mkdir -p out"))"},
                {R"x(u = "me:abc@tcp(h)/db")x", R"x(u = "***@tcp(h)/db")x"},
                {R"(creds = ("me", "abc"))", R"(creds = ("***", "***"))"},
                {R"(PAT = "abc")", R"(PAT = "***")"},
                {R"(pat = "a+")", R"(pat = "a+")"}});
}

TEST(SourceMasking, HidesLoginsInListsOfArguments) {
  expect_masks(
      Language::python,
      {{R"(run(["curl", "-u", "me:abc", url]))", R"(run(["curl", "-u", "***", url]))"},
       {R"(run(["curl", "-ume:abc", "--user=me:abc"]))", R"(run(["curl", "-u***", "--user=***"]))"},
       {R"(run(["mysql", "-u", user, "-pabc"]))", R"(run(["mysql", "-u", user, "-p***"]))"},
       {R"(run(("docker", "login", "-p", "abc")))", R"(run(("docker", "login", "-p", "***")))"},
       {"run(['sshpass',\n '-p',  # why\n 'abc'])", "run(['sshpass',\n '-p',  # why\n '***'])"},
       {R"(# run(["sshpass", "-p", "abc"]))", R"(# run(["sshpass", "-p", "***"]))"},
       {R"(run("sshpass -p " + "abc"))", R"(run("sshpass -p " + "***"))"},
       {R"(run(["sshpass", "-p", word, "ssh"]))", R"(run(["sshpass", "-p", word, "ssh"]))"},
       {"go('mysql')\nrun(['mkdir', '-p', 'out'])", "go('mysql')\nrun(['mkdir', '-p', 'out'])"}});
  expect_masks(Language::cpp, {{R"(execlp("mysql", "mysql", "-pabc"); go("-pq");)",
                                R"(execlp("mysql", "mysql", "-p***"); go("-pq");)"}});
}

TEST(SourceMasking, HidesWhatIsUnpackedIntoASecretsName) {
  expect_masks(Language::python,
               {{R"((user, password) = ("me", "abc"))", R"((user, password) = ("***", "***"))"},
                {R"([password, *rest] = "abc", x)", R"([password, *rest] = "***", x)"},
                {R"((self.password, n), host = ("abc", 1), h)",
                 R"((self.password, n), host = ("***", 1), h)"},
                {R"(for user, password in [(u, "abc")]: go("on"))",
                 R"(for user, password in [(u, "***")]: go("on"))"},
                {R"(go([f(u) for (password, u) in [("abc", 1)]], "on"))",
                 R"(go([f(u) for (password, u) in [("***", 1)]], "on"))"}});
  expect_masks(Language::cpp, {{R"({ auto [user, password] = std::pair(u, "abc"); })",
                                R"({ auto [user, password] = std::pair(u, "***"); })"},
                               {R"({ std::tie(password, n) = {"abc", 1}; })",
                                R"({ std::tie(password, n) = {"***", 1}; })"}});
}

TEST(SourceMasking, HidesBase64ThatItsOwnSignsCutUp) {
  for (const std::string_view key :
       {"wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "NWTDMiBRsJEmn6y/FW7NpIbmqm+lsU9/NDCgokww",
        "XRwdZMbkxO+gcTfcsXizub/Iv32lOodkavQqxrrb", "lgeXzjGbmLpk2BAGRBTS_VHDW-wpNMEImYdu3YLm"}) {
    EXPECT_EQ(masked(fmt::format("go('{}')", key), Language::python), "go('***')") << key;
  }
}

TEST(SourceMasking, LeavesPathsReadable) {
  for (const std::string_view path :
       {"/data/ILSVRC2012/ImageNet/train/n01440764/images",
        "models/BertForMaskedLM/RobertaForCausalLM", "runs/ResNet50/CIFAR100/SGDwithLR/AdamW/seed0",
        "/mnt/nvme0/LLaMA/LoRA/MiniGPT4/RLHF/PPOv2", "checkpoints/ViTB16/DINOv2/ImageNet1K/MoCoV3",
        "platform/bundled/share/terminfo/a/appleIIc", "OpenGVLab/InternVL2_5-78B-MPO-AWQ",
        "HuggingFaceTB/SmolLM2-135M-Instruct"}) {
    const std::string code = fmt::format("load('{}')", path);
    EXPECT_EQ(masked(code, Language::python), code);
  }
}

TEST(SourceMasking, HidesSecretsWithinStringsAndComments) {
  expect_masks(Language::python,
               {{R"(h = {"X": "Bearer abc"})", R"(h = {"X": "Bearer ***"})"},
                {R"(u = "postgres://me:abc@db/x")", R"(u = "postgres://***")"},
                {R"(u = f"https://a.b/c?sig={x}abc")", R"(u = f"https://***")"},
                {R"(s = "host=db password=abc port=1")", R"(s = "host=db password=*** port=1")"},
                {R"(system("db --password abc -v"))", R"(system("db --password *** -v"))"},
                {R"(s = '{"token": "abc"}')", R"(s = '{"token": "***"}')"},
                {"go()  # password: open sesame", "go()  # password: ***"},
                {"# the password is abc", "# the password is ***"},
                {"# login('abc')", "# login('***')"},
                {"k = ('-----BEGIN KEY-----'\n 'abc'\n '-----END KEY-----')\nx = 'y'",
                 "k = ('***'\n '***'\n '***')\nx = 'y'"},
                {"n = 0x0123456789abcdef0123456789abcdef", "n = ***"}});
}

TEST(SourceMasking, HidesKeysByTheirLooks) {
  const std::string tail = "aB3dE5gH7jK9";
  for (const std::string& key :
       {"hf_" + tail, "sk-proj-" + tail, "ghp_" + tail, "AKIA" + tail, "xoxb-" + tail,
        "AIza" + tail, fmt::format("eyJ{0}.{0}", tail), fmt::format("{0}/{0}+{0}", tail),
        "hf_" + std::string(34, 'x'), std::string("0123456789abcdef0123456789abcdef"),
        std::string("123e4567-e89b-12d3-a456-426614174000")}) {
    EXPECT_EQ(masked(fmt::format("go('{0}')  # {0}", key), Language::python), "go('***')  # ***")
        << key;
  }
}

TEST(SourceMasking, LeavesOrdinaryCodeReadable) {
  for (const std::string_view code :
       {R"(model.generate(batch["input_ids"], max_new_tokens=64, pad_token_id=0))",
        R"(print(f"loss {loss:.4f}, ms/token: {ms:.1f}", x.to("cuda")))",
        R"(load("meta-llama/Llama-3.1-8B-Instruct", "Qwen/Qwen2.5-Coder-32B-Instruct-GPTQ-Int4"))",
        R"(x = ["Wav2Vec2ForSequenceClassification", "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n"])",
        R"(key = rearrange(self.k(x).view(-1, 1024), "b n (h d) -> b h n d"))",
        R"(key = jax.random.PRNGKey(1234))",
        R"(key = key.to("cuda:0"))",
        R"(tokenizer.pad_token = "<pad>")",
        R"(next_token = logits[:, -1].argmax(dim=-1))",
        R"(token = os.environ["HF_TOKEN"])",
        R"(if key == "labels": go("on"))",
        R"(names = ["query", "key", "value"])",
        R"(sorted(rows, key=lambda x: x["loss"]))",
        R"(DataLoader(data, pin_memory=True, num_workers=128))",
        "# key: (batch, heads, length)",
        R"(get("https://example.com/data.tar", "hf_hub_download"))",
        R"(table[key] = "on")",
        R"(print(password, end="on"))",
        R"(go((password, n), end="on"))",
        R"(for key, value in [("lr", "high")]: pass)",
        "pi = 3.14159265358979323846264338",
        R"(h = f"Bearer {token}")"}) {
    EXPECT_EQ(masked(code, Language::python), code);
  }
}

TEST(SourceMasking, KnowsTheStringsAndCommentsOfCpp) {
  expect_masks(Language::cpp,
               {{R"(const char password[] = "abc"; go("on");)",
                 R"(const char password[] = "***"; go("on");)"},
                {R"(std::string api_key{"abc"};)", R"(std::string api_key{"***"};)"},
                {"#define API_KEY \"abc\"\ngo(\"on\");", "#define API_KEY \"***\"\ngo(\"on\");"},
                {"secret = R\"x(a\"\nb)x\"; n = 1'000;", "secret = R\"x(***\n***)x\"; n = 1'000;"},
                {"/* password=abc */ go();", "/* password=*** */ go();"}});
}

TEST(SourceMasking, KeepsTheLinesOfTextThatIsCutAnywhere) {
  const std::string code =
      "token = f'''a\\\nb''' ) ] R\"x(\n/* \"-----BEGIN\n' # api_key=\\\n'HF_TOKEN', (\n\"\\";
  for (const Language language : {Language::python, Language::cpp}) {
    for (std::size_t first = 0; first < code.size(); ++first) {
      for (std::size_t length = 0; first + length <= code.size(); ++length) {
        const std::string part = code.substr(first, length);
        ASSERT_EQ(std::ranges::count(masked(part, language), '\n'), std::ranges::count(part, '\n'));
      }
    }
  }
}

}  // namespace
}  // namespace gpuscope::analysis::source
