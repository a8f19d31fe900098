#pragma once

#include <string_view>

// The words of the generated tasks. All are model-written.
namespace longreach::tools {

inline constexpr std::string_view kAdjectives[] = {
    "amber",  "ancient", "bitter",  "bright", "broken",   "brave",  "clumsy", "crimson", "crooked", "dusty",
    "eager",  "faded",   "fierce",  "frozen", "gentle",   "golden", "hollow", "humble",  "jolly",   "lonely",
    "marble", "misty",   "narrow",  "nimble", "polished", "proud",  "quiet",  "rusty",   "scarlet", "shaggy",
    "silver", "sleepy",  "slender", "stormy", "striped",  "tiny",   "velvet", "wooden",  "woolly",  "yellow"};

inline constexpr std::string_view kNouns[] = {
    "anchor",  "badger",   "balloon", "barrel",  "basket",  "beetle", "bridge",  "camel",
    "candle",  "carriage", "castle",  "compass", "cottage", "falcon", "fiddle",  "fountain",
    "glacier", "hammer",   "harbour", "helmet",  "kettle",  "ladder", "lantern", "lizard",
    "meadow",  "mirror",   "orchard", "otter",   "parrot",  "pebble", "saddle",  "shovel",
    "sparrow", "tower",    "trumpet", "tunnel",  "turtle",  "violin", "wagon",   "windmill"};

inline constexpr std::string_view kAttributes[] = {
    "serial number",   "pass code",        "patent number",  "insurance value", "catalogue entry",
    "licence number",  "auction price",    "inventory tag",  "telephone line",  "lottery ticket",
    "customs stamp",   "lock combination", "postal code",    "invoice total",   "registration mark",
    "account balance", "vault key",        "shipping label", "museum index",    "tax reference",
    "badge number",    "warranty code",    "ledger page",    "radio frequency", "permit number"};

// A fact with a place for its number, and a question that shares no content word with it.
struct Rewording {
  std::string_view statement;
  std::string_view question;
};

// One half is for tuning, and the other for reporting.
inline constexpr Rewording kRewordings[] = {
    {"The physician's automobile cost {} dollars.", "What was the price of the doctor's car?"},
    {"A blaze destroyed {} books in the library.", "How many volumes were lost to the fire?"},
    {"The king's army had {} soldiers.", "How many troops did the monarch command?"},
    {"Thieves took {} coins from the bank.", "How much money did the robbers steal?"},
    {"The capital is home to {} people.", "What is the population of the main city?"},
    {"The baker sold {} loaves.", "How much bread was bought?"},
    {"The aeroplane flew {} miles.", "What distance did the aircraft travel?"},
    {"The farmer owns {} cows.", "How many cattle are on the ranch?"},
    {"The attorney earns {} pounds a year.", "What is the lawyer's annual salary?"},
    {"The forest contains {} pines.", "How many trees grow in the woods?"},
    {"The safe opens with the digits {}.", "What combination unlocks the strongbox?"},
    {"The novelist wrote {} words.", "How long is the author's manuscript?"},
    {"The concert drew {} listeners.", "How big was the audience at the musical performance?"},
    {"The mountain rises {} inches.", "What is the height of the peak?"},
    {"The epidemic killed {} villagers.", "How many died of the disease?"},
    {"The beekeeper gathered {} jars.", "How much honey was collected?"},
    {"The senator received {} ballots.", "How many votes did the politician get?"},
    {"The elephant weighs {} grams.", "How heavy is the animal with a trunk?"},
    {"To ring the dentist, dial {}.", "What is the phone number of the tooth surgeon?"},
    {"The tempest wrecked {} dwellings.", "How many houses did the storm damage?"},
    {"The university teaches {} pupils.", "How many students attend the college?"},
    {"The fishermen netted {} herring.", "How large was the trawler's catch?"},
    {"The painting fetched {} francs.", "For how much was the picture auctioned?"},
    {"The merchant owes {} florins.", "How great is the trader's debt?"},
    {"The fossil dates back {} years.", "How old is the petrified bone?"},

    {"The teacher's bicycle was purchased for {} yen.", "What did the schoolmaster pay for his bike?"},
    {"The deluge drowned {} sheep.", "How many lambs perished in the flood?"},
    {"The queen's navy had {} vessels.", "How many ships were in the royal fleet?"},
    {"The gambler forfeited {} chips at cards.", "How much was lost in the poker game?"},
    {"The jail holds {} convicts.", "How many inmates are in the prison?"},
    {"The vineyard yielded {} bottles.", "How much wine was produced?"},
    {"The locomotive covered {} kilometres.", "How far did the train go?"},
    {"The hens laid {} eggs.", "What was the output of the chicken coop?"},
    {"The landlord charges {} pesos every month.", "What rent does the tenant pay?"},
    {"The astronomer counted {} stars.", "How many suns were seen through the telescope?"},
    {"The laptop's password is {}.", "Which secret code logs in to the computer?"},
    {"The film was watched by {} viewers.", "How many people saw the movie?"},
    {"The stadium seats {} fans.", "What is the capacity of the sports arena?"},
    {"The shaft goes down {} centimetres.", "How deep is the mine?"},
    {"The quake injured {} citizens.", "How many were hurt when the ground shook?"},
    {"The tailor stitched {} garments.", "How many clothes did the dressmaker sew?"},
    {"The widow inherited {} guineas.", "How much did the dead husband leave to his wife?"},
    {"The reservoir stores {} gallons.", "How much water is behind the dam?"},
    {"The policeman's shield reads {}.", "What number is on the constable's badge?"},
    {"The plant employs {} labourers.", "How many workers does the factory have?"},
    {"The gazette has {} subscribers.", "How many readers take the newspaper?"},
    {"The mason used {} bricks for the chapel.", "How many blocks went into building the church?"},
    {"The judge imposed a penalty of {} marks.", "What fine did the court order?"},
    {"The charity raised {} rupees.", "How much was donated to the good cause?"},
    {"The infant slept for {} seconds.", "How long was the baby's nap?"}};

}  // namespace longreach::tools
