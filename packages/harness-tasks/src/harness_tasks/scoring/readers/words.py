"""The few words that the readers know in other languages than English, as patterns."""
# ruff: noqa: RUF001

ANSWER = (
    r"answer|(?:correct|best|right|final|closest|my) (?:option|choice|letter)"
    r"|(?:réponse|resposta|respuesta|risposta)(?: corre[ct]{1,2}[ae]| finale?)?"
    r"|antwoord|antwort|cevap|jawaban|jibu|odpowiedź|svar"
    r"|đáp án|ответ|відповідь|الإجابة|الجواب|उत्तर|উত্তর|คำตอบ"
    r"|答案|答え|回答|解答|正解|答|정답|답변|답"
)
OPTION = r"option|choice|letter|opción|opção|opzione|alternativa|letra|lettera|lettre|вариант|选项"
AND_OR = (
    r"\b(?:or|and|of|en|oder|und|ou|et|oppure|[oyei]|eller|och|lub|albo|veya|ve|atau|dan|au|na"
    r"|hoặc|và|или|и|або|чи|أو|و|या|और|বা)\b"
    r"|หรือ|และ|或者?|还是|[和与及、かと]|または|또는|혹은|이?나|[와과]"
)
NOT = r"\b(?:not|nicht|niet|pas|não|non|inte|nie|bukan|không|не)\b|不是|并非|而非"
WRONG = (
    r"\b(?:wrong|incorre[ct]\w*|errad[ao]|errata|sbagliata|falsche?|fausse|mauvaise|foute?|onjuiste?"
    r"|fel|błędna|yanl\wş|salah|sai|не(?:правил|верн)\w+|الخاطئة|गलत|ভুল)(?!\w)"
    r"|ผิด|(?:错误|錯誤|不正确)的?|誤った|間違った|틀린"
)
POWERS_OF_TEN = {
    "hundreds?": 2,
    r"thousands?|tausend|mil|mille|mila|тысяч\w*|千(?![万克米瓦卡焦帕])": 3,
    "[万萬만]": 4,
    "lakhs?": 5,
    r"mill?i[oó]n\w*|mill[oó]n\w*|milh(?:ão|ões)|миллион\w*|млн|百万": 6,
    "crores?|千万": 7,
    "[亿億억]": 8,
    r"billions?|mill?iard\w*|bilh(?:ão|ões)|миллиард\w*|млрд": 9,
    "trillions?|万亿": 12,
}
