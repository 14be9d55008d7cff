import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Scanner;
import java.util.regex.Pattern;

/**
 * Reads lines of a pattern and its texts, in hexadecimal UTF-8 with commas between. Prints "refused",
 * or a digit for each text: 2 if all of it matches, plus 1 if any part does.
 */
public class RegexOracle {
    public static void main(String[] arguments) {
        Scanner lines = new Scanner(System.in);
        while (lines.hasNextLine()) {
            List<String> fields = Arrays.stream(lines.nextLine().split(",", -1))
                    .map(hex -> new String(HexFormat.of().parseHex(hex), StandardCharsets.UTF_8))
                    .toList();
            System.out.println(answers(fields.get(0), fields.subList(1, fields.size())));
        }
    }

    static String answers(String regex, List<String> texts) {
        try {
            Pattern pattern = Pattern.compile(regex);
            StringBuilder digits = new StringBuilder();
            for (String text : texts) {
                digits.append((pattern.matcher(text).matches() ? 2 : 0) + (pattern.matcher(text).find() ? 1 : 0));
            }
            return digits.toString();
        } catch (RuntimeException refusal) { // some odd classes compile, and then fail to run
            return "refused";
        }
    }
}
