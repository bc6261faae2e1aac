"""Reading the user's words without a model: which set a standing rule, and which take an earlier statement back.

These are phrases, so they are certain of nothing. A false sign costs a few tokens, and a missed one leaves a message to
be ranked like any other.
"""

import re


def _any(*phrases: str) -> re.Pattern[str]:
    """Scripts without spaces have no word boundaries to ask for."""
    return re.compile("|".join(p if re.search("[\u3040-\ud7a3]", p) else rf"\b(?:{p})" for p in phrases), re.IGNORECASE)


_SENTENCE = re.compile(r".+?(?:[.!?؟।](?=\s|\Z)\s*|[。！？]\s*|\n\s*|\Z)", re.DOTALL)

_ONWARDS = _any(
    r"from (?:now|here|today|this point) on|going forward|henceforth|in (?:the )?future,|until I (?:say|tell)",
    r"for the rest of (?:this|our|the) (?:chat|conversation)|(?:new|standing|ground|one|house) rule",
    r"call me (?!back|when|if)",
    r"ab (?:jetzt|sofort|heute)|von (?:nun|jetzt) an|in zukunft|künftig|nenn mich|duz mich",
    r"a partir de (?:ahora|agora|hoy|hoje)|de ahora en adelante|de agora em diante|daqui (?:em diante|para a frente)",
    r"désormais|dorénavant|à partir de maintenant|d'ora in (?:poi|avanti)|da (?:ora|adesso) in poi|llámame|appelle-moi",
    r"vanaf nu|voortaan|od teraz|od tej pory|bundan (?:sonra|böyle)|från och med nu|mulai sekarang|từ (?:giờ|nay)",
    r"отныне|впредь|с этого момента|відтепер|από (?:εδώ|δω) και πέρα|من الآن|מעכשיו|अब से",
    "これから[はも]|今後[はも]?|以降は|从现在[开起]|從現在[開起]|从今以后|以后[请都你]|以後[請都你]|앞으로[는도]?|이제부터|지금부터",
)
_ALWAYS = _any(
    r"always|never|whenever|every time|each time|only ever|don['’]t ever|no more|stop \w+ing",
    r"immer|nie(?:mals)?\b|stets|siempre|nunca|jamás|sempre|toujours|jamais|altijd|nooit|zawsze|nigdy|alltid|aldrig",
    r"her zaman|daima|asla|selalu|luôn|всегда|никогда|завжди|ніколи|πάντα|ποτέ|دائم|أبد|תמיד|हमेशा|कभी",
    "必ず|常に|いつも|絶対に|总是|總是|始终|始終|一律|永远|永遠|每次|항상|절대|반드시",
)
# What the assistant is told to do. In English it opens the sentence, or "I always use a map" would be a rule.
_ORDER = re.compile(
    r"(?:\A\W*|[,:;] )(?:(?:please|and|also|but|so|oh|ok|can you|could you|you must|you should|make sure you"
    r"|remember to|always|never|only|don['’]t|do not|ever)\W+)*(?:answer|respond|reply|write|speak|talk|use|using|call"
    r"|address|include|mention|give(?! up)|show|keep|format|translate|explain|add|end|start|begin|sign"
    r"|suggest|recommend|ask|put|cite|convert|tell|list|avoid"
    r"|be (?:brief|concise|formal|honest|polite|direct)|stop \w+ing|no more)\b",
    re.IGNORECASE,
)
_REPLYING = _any(
    r"antwort|schreib|sprich|verwende|benutze|respond[ea]|contesta|escrib[ea]|habla|usa\b|escrev|fale|répond|écri[sv]",
    r"parle|utilise|rispond|scrivi|parla\b|antwoord|schrijf|gebruik|odpowiada|pisz|używaj",
    r"cevap|yanıt|svara|jawab|trả lời",
    r"отвеча|ответь|пиши|говори|использу|відповіда|απάντ|أجب|اكتب|ענה|जवाब|उत्तर",
    "答え|返事|返答|回答|回复|回覆|書いて|使って|使わないで|请用|請用|대답|답변|답해|말해",
)
_MANNER = _any(
    r"(?:answer|respond|reply|speak|talk)(?: to me)?(?: only)? in (?!a |an |the |one |two |\d)\w+",
    r"keep (?:your |the |all )*(?:answers|replies|responses)",
    r"I (?:prefer|want|like) [\w ]{0,30}(?:answers|replies|responses)",
    r"(?:antworte|sprich)\w* [\w ]{0,20}auf \w+isch|auf (?:deutsch|\w+isch) antworten|responde(?:me)? en \w+",
    r"réponds(?:-moi)? en|responda em \w+|rispondi(?:mi)? in \w+|отвечай (?:на|по)",
    "語で(?:答え|返事|話し)|用.{1,3}[文语語]回[答复覆]|어로 (?:대답|답)",
)
_CORRECTION = _any(
    r"scratch that|correction|I meant|I misspoke|my (?:mistake|bad)|I was wrong|got \w+ wrong|never ?mind|turns out",
    r"(?:\A|(?<=[.!:] ))(?:actually|no|sorry|wait|oops|update)[,:]|(?:it['’]s|is|are|was|I['’]m) actually",
    r"no longer|any ?more",
    r"instead\b(?! of)|changed? (?:of plans?|my mind|to)\b|forget (?:that|what|about)",
    r"(?:is|are|am|I['’]m|it['’]s) now\b",
    r"(?:I|we|they|has|have|was|were|is|been|got|I['’]ve|we['’]ve|just) (?:moved|changed|switched|cancell?ed"
    r"|rescheduled|postponed|renamed|relocated|quit|sold)\b",
    r"(?:I|we)(?: now (?:live|work)| (?:live|work) \w+ \w+ now)",
    r"korrektur|doch nicht|nicht mehr|stattdessen|umgezogen|gezogen|verschoben|geändert|gewechselt|ich meinte|abgesagt",
    r"corrección|ya no|en realidad|mudé|mudado|cambi(?:ó|é|ado)|quise decir|me equivoqu",
    r"na verdade|não (?:\w+ )?mais|mud(?:ei|ou)",
    r"en fait|finalement|déménagé|changé|reporté|je voulais dire|in realtà|non (?:\w+ )?più|trasferit|cambiat|spostat",
    r"niet meer|verhuisd|już nie|przeprowadzi|artık|taşındı|на самом деле|больше не|переехал|перенес|измени|поправка",
    "訂正|やっぱり|ではなく|引っ越|変更|変わり|更正|其实|其實|不再|搬到|搬家|改[成到为為]|정정|사실은|이사했|바뀌|변경",
)
_FIRST_PERSON = _any(
    r"(?:I|my|we|our|ich|mein\w*|wir|yo|mi|soy|vivo|tengo|je|mon|ma|eu|meu|minha|sou|moro|io|mio|sono|ik|mijn|я|мо[йя]|меня)\b",
    "私|僕|我|저는|나는",
)

_READ = 4_000  # characters at either end of a text; what is pasted between them is not the user speaking


def sentences(text: str) -> list[str]:
    """They add up to the text."""
    return _SENTENCE.findall(text)


def is_rule(sentence: str) -> bool:
    """Whether it tells the assistant how to behave from now on."""
    if _ONWARDS.search(sentence) or _MANNER.search(sentence):
        return True
    return bool(_ALWAYS.search(sentence) and (_ORDER.search(sentence) or _REPLYING.search(sentence)))


def may_be_of_a_rule(sentence: str) -> bool:
    """In a short message that sets one: all but a question, or a statement about the user that may since be untrue."""
    return is_rule(sentence) or not (is_personal(sentence) or sentence.rstrip().endswith(("?", "？", "؟")))


def sets_a_rule(text: str) -> bool:
    return any(map(is_rule, sentences(_ends(text))))


def corrects(text: str) -> bool:
    """Whether it takes something back, or says that something has changed."""
    return bool(_CORRECTION.search(_ends(text)))


def is_personal(text: str) -> bool:
    return bool(_FIRST_PERSON.search(text))


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _READ else f"{text[:_READ]}\n{text[-_READ:]}"
